"""One record of every kind, and a request for every route that would succeed for its owner."""

import re

import sqlalchemy as sa

from takosumi.ledger.tables.interfaces import IntentRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.web.app import create_app
from tests.support import interfaces
from tests.support.api import key, unique
from tests.support.repository import echo, variable

OPERATIONS = [
    (method.upper(), path.removeprefix("/api/v1"), operation)
    for path, operations in create_app(None).openapi()["paths"].items()
    for method, operation in operations.items()
]


class World:
    def __init__(self, server, repository):
        self.owner = api = server.sign_up(operator=True, session=True).new_workspace()
        code = repository({"main.tf": variable("a", default=1) + echo(), "a.json": "{}"})
        blueprint = {"key": "tools", "name": "tools", "spec": interfaces.spec()}
        plan = api.try_install(code, interfaceBlueprints=[blueprint])
        run = api.apply(api.run(plan.planRunId))
        capsule = api.capsule(run.capsuleId)
        other = api.capsule(api.install(code, name="other").capsuleId)
        partner = api.post("/workspaces", {"handle": api.workspace.handle + "-2"}).workspace
        offer = {
            "fromWorkspaceId": api.workspace.id,
            "toWorkspaceId": partner.id,
            "producerCapsuleId": capsule.id,
            "outputs": [{"name": "it"}],
        }
        need = {"producerCapsuleId": capsule.id, "outputs": {"a": {"from": "it", "to": "a"}}}
        home = {"workspaceId": api.workspace.id}
        declared = interfaces.Declared.new(api)
        with server.database.read() as db:
            intent = db.first(sa.select(IntentRow).where(IntentRow.capsule_id == capsule.id))
        with server.database.write() as db:  # no forge is at hand to tell of one
            pull = db.insert(
                PullRequestRow,
                id=unique("pull"),
                workspace_id=api.workspace.id,
                source_id=capsule.sourceId,
                number=1,
                stage="waiting",
                hold="fork",
                base_ref="main",
                head_commit=run.resolvedCommit,
            )
        invitation = {"email": "guest@example.test"}
        hook = {"name": "x", "kind": "webhook", "url": f"{server.url}/livez"}
        channel = api.post(f"{api.home}/notification-channels", hook | {"name": "y"}).channel
        freeze = {"capsules": ["other"], "reason": "Quiet days"}
        self.ids = home | {
            "channelId": channel.id,
            "notificationId": api.post(f"/notification-channels/{channel.id}/test").notification.id,
            "projectId": capsule.projectId,
            "subject": api.workspace.ownerUserId,
            "sourceId": capsule.sourceId,
            "sourceSnapshotId": run.sourceSnapshotId,
            "reportId": run.compatibilityReportId,
            "connectionId": api.connect({"A": "value"}).id,
            "installPlanId": plan.id,
            "revisionPlanId": api.post(
                f"/capsules/{capsule.id}/revision-plans", {"ref": "main"}, headers=key()
            ).revisionPlan.id,
            "capsuleId": capsule.id,
            "capsuleConfigId": capsule.installConfigId,
            "runId": run.id,
            "stateVersionId": run.stateVersionId,
            "runGroupId": api.post(f"{api.home}/drift-check").runGroup.id,
            "dependencyId": api.post(f"/capsules/{other.id}/dependencies", need).dependency.id,
            "shareId": api.post("/output-shares", offer).share.id,
            "tokenId": api.with_token().record.id,
            "interfaceId": declared.id,
            "bindingId": declared.bind(api.workspace.ownerUserId).metadata.id,
            "intentId": intent.id,
            "invitationId": api.post(f"{api.home}/invitations", invitation).invitation.id,
            "sessionId": api.get("/account/sessions").sessions[0].id,
            "pullRequestId": pull.id,
            "freezeId": api.post(f"{api.home}/freezes", freeze).freeze.id,
            "accountId": "tsub_none",
            "passkeyId": "none",
            "identityId": "none",
        }
        self.query = home | {
            "type": "mcp.server",
            "version": "2025-11-25",
            "generation": 1,
            "path": "a.json",
            "address": "terraform_data.it",
            "base": run.sourceSnapshotId,
        }
        change = api.change_body(capsule)
        self.bodies = {
            "create_workspace": {"handle": "never-made"},
            "update_workspace": {"displayName": "x"},
            "create_project": {"name": "x", "slug": "x"},
            "add_member": {"email": api.email},
            "discard_configuration": {"expected": change["expected"]},
            "release_capsule": {"generation": 1},
            "freeze": freeze,
            "reveal_output": {"name": "it"},
            "rotate_connection": {"values": {"A": "other"}},
            "create_group": {"runIds": [run.id]},
            "change_role": {"role": "owner"},
            "create_source": home | {"name": "x", "url": code.url},
            "resolve_stable_tag": {"url": code.url},
            "turn_on_pull_request_plans": {"forge": "gitea", "connectionId": "conn_none"},
            "plan_pull_request": {"number": 1},
            "give_go_ahead": {"commit": run.resolvedCommit},
            "create_connection": home | {"values": {"A": "value"}},
            "create_install_plan": api.install_body(code, name="third"),
            "create_revision_plan": {"ref": "main"},
            "create_configuration_plan": change,
            "create_readoption_plan": change | {"sourceSnapshotId": run.sourceSnapshotId},
            "edit_state": {"generation": 1, "remove": ["terraform_data.it"]},
            "create_dependency": need | {"producerCapsuleId": other.id},
            "create_share": offer,
            "create_token": {"name": "x", "scopes": ["read"]},
            "invite": invitation,
            "create_channel": hook,
            "update_channel": {"name": "z"},
            "create_interface": interfaces.declaration(api, interfaces.spec()),
            "update_interface": {"labels": {"a": "b"}},
            "report_status": {"conditions": [{"type": "Healthy", "status": "true"}]},
            "create_binding": interfaces.grant(api.workspace.ownerUserId, "other"),
            "revoke_person": {"accountId": api.workspace.ownerUserId},
            "mint_token": {"permission": "mcp.invoke"},
        }

    def send(self, api, method, path, operation):
        route = re.sub(r"{(\w+)}", lambda match: self.ids[match[1]], path)
        named = [p["name"] for p in operation.get("parameters", []) if p["in"] == "query"]
        query = {name: self.query[name] for name in named if name in self.query}
        body = self.bodies.get(operation["operationId"], {}) if "requestBody" in operation else None
        return api.request(method, route, body, params=query, headers=key())
