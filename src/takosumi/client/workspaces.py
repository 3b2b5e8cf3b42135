"""Workspaces, and what belongs to one as a whole: members, Projects and activity."""

from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import people as p
from takosumi.schemas import workspaces as w
from takosumi.schemas.activity import Activity, ActivityFilter, ActivityPage


class WorkspaceRoutes(Transport):
    """Workspaces"""

    def workspaces(self, *, include_archived: bool = False) -> Iterator[w.Workspace]:
        """Those that the token reaches. A personal Workspace is made if there is none."""
        for page in self._pages(w.WorkspacePage, "/workspaces", includeArchived=include_archived):
            yield from page.workspaces

    def workspace(self, workspace_id: str) -> w.Workspace:
        route = path("/workspaces/{}", workspace_id)
        return self._call(w.WorkspaceEnvelope, "GET", route).workspace

    def create_workspace(self, request: w.WorkspaceCreate) -> w.Workspace:
        return self._call(w.WorkspaceEnvelope, "POST", "/workspaces", request).workspace

    def update_workspace(self, workspace_id: str, patch: w.WorkspacePatch) -> w.Workspace:
        route = path("/workspaces/{}", workspace_id)
        return self._call(w.WorkspaceEnvelope, "PATCH", route, patch).workspace

    def activity(
        self, workspace_id: str, wanted: ActivityFilter | None = None
    ) -> Iterator[Activity]:
        """Newest first."""
        query = (wanted or ActivityFilter()).model_dump(mode="json", by_alias=True)
        for page in self._pages(
            ActivityPage, path("/workspaces/{}/activity", workspace_id), **query
        ):
            yield from page.events

    def projects(self, workspace_id: str) -> list[w.Project]:
        route = path("/workspaces/{}/projects", workspace_id)
        return self._call(w.ProjectList, "GET", route).projects

    def create_project(self, workspace_id: str, request: w.ProjectCreate) -> w.Project:
        route = path("/workspaces/{}/projects", workspace_id)
        return self._call(w.ProjectEnvelope, "POST", route, request).project

    def members(self, workspace_id: str) -> list[w.Member]:
        return self._call(w.MemberList, "GET", path("/workspaces/{}/members", workspace_id)).members

    def add_member(self, workspace_id: str, request: w.MemberCreate) -> w.Member:
        route = path("/workspaces/{}/members", workspace_id)
        return self._call(w.MemberEnvelope, "POST", route, request).member

    def change_role(self, workspace_id: str, account_id: str, role: w.Role) -> w.Member:
        route = path("/workspaces/{}/members/{}", workspace_id, account_id)
        return self._call(w.MemberEnvelope, "PATCH", route, {"role": role}).member

    def remove_member(self, workspace_id: str, account_id: str) -> w.Member:
        route = path("/workspaces/{}/members/{}", workspace_id, account_id)
        return self._call(w.MemberEnvelope, "DELETE", route).member

    def invitations(self, workspace_id: str) -> list[p.Invitation]:
        route = path("/workspaces/{}/invitations", workspace_id)
        return self._call(p.InvitationList, "GET", route).invitations

    def invite(self, workspace_id: str, request: p.InvitationCreate) -> p.InvitationCreated:
        route = path("/workspaces/{}/invitations", workspace_id)
        return self._call(p.InvitationCreated, "POST", route, request)

    def revoke_invitation(self, workspace_id: str, invitation_id: str) -> None:
        self._do("DELETE", path("/workspaces/{}/invitations/{}", workspace_id, invitation_id))
