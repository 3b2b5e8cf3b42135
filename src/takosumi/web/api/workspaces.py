from typing import Annotated

from fastapi import Path, Query

from takosumi.ledger import workspaces
from takosumi.ledger.workspaces import invitations, members, projects
from takosumi.schemas.people import InvitationCreate, InvitationCreated, InvitationList
from takosumi.schemas.workspaces import (
    MemberCreate,
    MemberEnvelope,
    MemberList,
    MemberPatch,
    ProjectCreate,
    ProjectEnvelope,
    ProjectList,
    WorkspaceCreate,
    WorkspaceEnvelope,
    WorkspaceOrder,
    WorkspacePage,
    WorkspacePatch,
)
from takosumi.web.api.parameters import WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows import policy_rules

routes = router("workspaces")


@routes.get("/workspaces")
def list_workspaces(
    call: Call,
    window: Paged,
    order: WorkspaceOrder = "created_asc",
    include_archived: Annotated[bool, Query(alias="includeArchived")] = False,
    include_total: Annotated[bool, Query(alias="includeTotal")] = False,
    selected_id: Annotated[str | None, Query(alias="selectedWorkspaceId")] = None,
) -> WorkspacePage:
    """The first page makes the caller's personal Workspace if there is none."""
    creators = call.s.settings.workspace_creators
    if window.cursor is None and call.read(workspaces.lacks_personal, creators):
        call.write(workspaces.ensure_personal, creators)
    return call.read(
        workspaces.list_workspaces,
        window,
        order,
        include_archived=include_archived,
        include_total=include_total,
        selected_id=selected_id,
    )


@routes.post("/workspaces", status_code=201)
def create_workspace(call: Call, body: WorkspaceCreate) -> WorkspaceEnvelope:
    """You become its owner. The same request again returns the same Workspace."""
    return WorkspaceEnvelope(
        workspace=call.write(workspaces.create, body, call.s.settings.workspace_creators)
    )


@routes.get("/workspaces/{workspaceId}")
async def get_workspace(call: Call, id: WorkspaceId) -> WorkspaceEnvelope:
    """One Workspace, with its policy."""
    return WorkspaceEnvelope(workspace=await call.read_inline(workspaces.get, id))


@routes.patch("/workspaces/{workspaceId}")
def update_workspace(call: Call, id: WorkspaceId, body: WorkspacePatch) -> WorkspaceEnvelope:
    """Changes its name or policy, or archives or restores it."""
    return WorkspaceEnvelope(workspace=policy_rules.update_workspace(call.s, call.caller, id, body))


@routes.get("/workspaces/{workspaceId}/projects")
def list_projects(call: Call, id: WorkspaceId) -> ProjectList:
    """The Projects that group the Workspace's Capsules."""
    return ProjectList(projects=call.read(projects.list_projects, id))


@routes.post("/workspaces/{workspaceId}/projects", status_code=201)
def create_project(call: Call, id: WorkspaceId, body: ProjectCreate) -> ProjectEnvelope:
    """Adds a Project, in which Capsules can then be installed."""
    return ProjectEnvelope(project=call.write(projects.create, id, body))


@routes.get("/projects/{projectId}")
async def get_project(call: Call, id: Annotated[str, Path(alias="projectId")]) -> ProjectEnvelope:
    """One Project."""
    return ProjectEnvelope(project=await call.read_inline(projects.get, id))


@routes.get("/workspaces/{workspaceId}/members")
def list_members(call: Call, id: WorkspaceId) -> MemberList:
    """The Workspace's people and their roles."""
    return MemberList(members=call.read(members.list_members, id))


@routes.post("/workspaces/{workspaceId}/members", status_code=201)
def add_member(call: Call, id: WorkspaceId, body: MemberCreate) -> MemberEnvelope:
    """Adds someone who already has an account. Others need an invitation."""
    return MemberEnvelope(member=call.write(members.add, id, body))


@routes.patch("/workspaces/{workspaceId}/members/{subject}")
def change_role(call: Call, id: WorkspaceId, subject: str, body: MemberPatch) -> MemberEnvelope:
    """Gives a member another role, which holds from their next request."""
    return MemberEnvelope(member=call.write(members.change_role, id, subject, body))


@routes.delete("/workspaces/{workspaceId}/members/{subject}")
def remove_member(call: Call, id: WorkspaceId, subject: str) -> MemberEnvelope:
    """Ends the member's access to this Workspace at once."""
    return MemberEnvelope(member=call.write(members.remove, id, subject))


@routes.get("/workspaces/{workspaceId}/invitations")
def list_invitations(call: Call, id: WorkspaceId) -> InvitationList:
    """Those that can still be accepted."""
    return InvitationList(invitations=call.read(invitations.list_open, id))


@routes.post("/workspaces/{workspaceId}/invitations", status_code=201)
def invite(call: Call, id: WorkspaceId, body: InvitationCreate) -> InvitationCreated:
    """No mail is sent: pass the link on. It replaces an earlier one for the same address."""
    invitation, secret = call.write(invitations.create, id, body, call.s.settings.account_inviters)
    return InvitationCreated(invitation=invitation, url=f"{call.s.public_url}/invitations/{secret}")


@routes.delete("/workspaces/{workspaceId}/invitations/{invitationId}", status_code=204)
def revoke_invitation(
    call: Call, id: WorkspaceId, invitation_id: Annotated[str, Path(alias="invitationId")]
) -> None:
    """Its link stops working."""
    call.write(invitations.revoke, id, invitation_id)
