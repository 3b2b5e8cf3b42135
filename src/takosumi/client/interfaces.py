from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import blueprints as b
from takosumi.schemas import consumed as c
from takosumi.schemas import interfaces as i
from takosumi.schemas.profiles import Profile


class InterfaceRoutes(Transport):
    """Interfaces"""

    def interfaces(
        self,
        workspace_id: str,
        *,
        type: str | None = None,
        owner_id: str | None = None,
        permission: str | None = None,
    ) -> Iterator[i.Interface]:
        """The Workspace's Interfaces, without the retired ones."""
        query = {
            "workspaceId": workspace_id,
            "type": type,
            "ownerId": owner_id,
            "permission": permission,
        }
        for page in self._pages(i.InterfacePage, "/interfaces", **query):
            yield from page.interfaces

    def usable_interfaces(self, workspace_id: str, profile: Profile) -> Iterator[i.Interface]:
        """Those that this token's Principal may use and that keep the profile's rules."""
        for found in self.interfaces(
            workspace_id, type=profile.type, permission=profile.permission
        ):
            held = self.bindings(found.metadata.id, permission=profile.permission)
            if any(profile.is_usable(found, binding) for binding in held):
                yield found

    def interface(self, interface_id: str, *, permission: str | None = None) -> i.Interface:
        """One Interface."""
        return self._call(
            i.Interface, "GET", path("/interfaces/{}", interface_id), permission=permission
        )

    def create_interface(self, request: i.InterfaceCreate) -> i.Interface:
        return self._call(i.Interface, "POST", "/interfaces", request)

    def update_interface(self, seen: i.Interface, patch: i.InterfacePatch) -> i.Interface:
        """Refused if it has changed since it was `seen`."""
        route = path("/interfaces/{}", seen.metadata.id)
        return self._call(i.Interface, "PATCH", route, patch, {"If-Match": seen.etag})

    def retire_interface(self, seen: i.Interface) -> i.Interface:
        route = path("/interfaces/{}", seen.metadata.id)
        return self._call(i.Interface, "DELETE", route, None, {"If-Match": seen.etag})

    def bindings(
        self, interface_id: str, *, permission: str | None = None, account_id: str | None = None
    ) -> Iterator[i.InterfaceBinding]:
        route = path("/interfaces/{}/bindings", interface_id)
        for page in self._pages(i.BindingPage, route, permission=permission, accountId=account_id):
            yield from page.bindings

    def bind(self, interface_id: str, request: i.BindingCreate) -> i.InterfaceBinding:
        return self._call(
            i.InterfaceBinding, "POST", path("/interfaces/{}/bindings", interface_id), request
        )

    def revoke_binding(self, interface_id: str, binding_id: str) -> i.InterfaceBinding:
        return self._call(
            i.InterfaceBinding,
            "DELETE",
            path("/interfaces/{}/bindings/{}", interface_id, binding_id),
        )

    def revoke_person(self, interface_id: str, account_id: str) -> list[i.InterfaceBinding]:
        """Through every app, now and later, until their account id is bound again."""
        route = path("/interfaces/{}/revocations", interface_id)
        body = i.RevocationCreate(account_id=account_id)
        return self._call(i.Revocation, "POST", route, body).bindings

    def interface_token(self, interface_id: str, permission: str) -> i.InterfaceToken:
        route, body = (
            path("/interfaces/{}/token", interface_id),
            i.TokenRequest(permission=permission),
        )
        return self._call(i.InterfaceToken, "POST", route, body)

    def check_host_proof(self, interface_id: str) -> i.HostProof:
        return self._call(i.HostProof, "POST", path("/interfaces/{}/host-proof", interface_id))

    def set_host_grant(self, interface_id: str, *, granted: bool) -> i.HostProof:
        route = path("/interfaces/{}/host-grant", interface_id)
        return self._call(i.HostProof, "PUT" if granted else "DELETE", route)

    def offered_interfaces(
        self, workspace_id: str, *, type: str, version: str
    ) -> list[c.OfferedInterface]:
        """Those that can be chosen for an alias of that type."""
        route = path("/workspaces/{}/offered-interfaces", workspace_id)
        return self._call(c.OfferedInterfaces, "GET", route, type=type, version=version).offers

    def consumed_interfaces(self, capsule_id: str) -> list[c.ConsumedInterface]:
        """The Interface that is chosen for each of the Capsule's aliases."""
        route = path("/capsules/{}/consumed-interfaces", capsule_id)
        return self._call(c.ConsumedInterfaces, "GET", route).consumed_interfaces

    def materializations(self, capsule_id: str) -> list[b.Materialization]:
        route = path("/capsules/{}/interface-materializations", capsule_id)
        return self._call(b.Materializations, "GET", route).materializations

    def materialization_failures(self, workspace_id: str) -> Iterator[b.MaterializationFailure]:
        for page in self._pages(
            b.FailurePage, path("/workspaces/{}/interface-materialization-failures", workspace_id)
        ):
            yield from page.failures

    def retry_materialization(self, workspace_id: str, intent_id: str) -> None:
        self._do(
            "POST",
            path(
                "/workspaces/{}/interface-materialization-failures/{}/retries",
                workspace_id,
                intent_id,
            ),
        )
