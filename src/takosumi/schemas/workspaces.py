from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from takosumi.schemas.common import Closed, Flag, Id, Name, Page, Slug, Wire
from takosumi.schemas.policy import Policy

Role = Literal["owner", "admin", "member", "viewer"]
WorkspaceType = Literal["personal", "organization"]
WorkspaceOrder = Literal["created_asc", "updated_desc"]


class Workspace(Wire):
    id: str
    handle: str
    display_name: str
    type: WorkspaceType
    owner_user_id: str
    policy: Policy | None = None
    archived_at: datetime | None = None
    created_at: datetime
    updated_at: datetime


class WorkspaceCreate(Wire):
    handle: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{1,38}$")]
    display_name: Name | None = None
    type: WorkspaceType = "personal"


class WorkspacePatch(Closed):
    display_name: Name | None = None
    policy: Policy | None = Field(None, description="Replaces it. `{}` removes every rule.")
    archived: Flag | None = None


class WorkspaceEnvelope(Wire):
    workspace: Workspace


class WorkspacePage(Page):
    workspaces: list[Workspace]
    returned: int
    limit: int
    truncated: bool
    pinned_workspace_id: str | None = None
    total: int | None = None


class WorkspaceInventory(Page):
    kind: Literal["takosumi.account-workspace-inventory@v1"]
    workspaces: list[Workspace]
    total: int
    returned: int
    limit: int
    truncated: bool


class Project(Wire):
    id: str
    workspace_id: str
    name: str
    slug: str
    project_json: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class ProjectCreate(Wire):
    name: Name
    slug: Slug
    project_json: dict[str, Any] = Field(default_factory=dict)


class ProjectEnvelope(Wire):
    project: Project


class ProjectList(Wire):
    projects: list[Project]


class Member(Wire):
    id: str
    workspace_id: str
    account_id: str
    email: str
    roles: list[Role]
    status: Literal["active", "invited", "suspended"]
    created_at: datetime
    updated_at: datetime


class MemberCreate(Wire):
    account_id: Id | None = None
    subject: Id | None = None
    email: Annotated[str, Field(max_length=320)] | None = None
    role: Role = "member"

    @model_validator(mode="after")
    def _names_one_account(self) -> Self:
        if sum(value is not None for value in (self.account_id, self.subject, self.email)) != 1:
            raise ValueError("give one of accountId, subject and email")
        return self


class MemberPatch(Closed):
    role: Role | None = None
    roles: Annotated[list[Role], Field(min_length=1, max_length=4)] | None = None

    @model_validator(mode="after")
    def _names_a_role(self) -> Self:
        if (self.role is None) == (self.roles is None):
            raise ValueError("give one of role and roles")
        return self


class MemberEnvelope(Wire):
    member: Member


class MemberList(Wire):
    members: list[Member]
