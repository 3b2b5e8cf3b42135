from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing, Record
from takosumi.schemas.policy import Policy
from takosumi.schemas.workspaces import Role, WorkspaceType

MemberStatus = Literal["active", "suspended"]


class WorkspaceRow(Record, Changing):
    __tablename__ = "workspaces"
    noun = "Workspace"

    handle: Mapped[str] = mapped_column(unique=True)
    display_name: Mapped[str] = mapped_column()
    type: Mapped[WorkspaceType] = mapped_column()
    owner_user_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), index=True)
    policy: Mapped[Policy | None] = mapped_column()
    archived_at: Mapped[datetime | None] = mapped_column()


class Owned(Record):
    """A record that belongs to one Workspace, whose members may see it."""

    __abstract__ = True

    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), sort_order=-1)


class MemberRow(Owned, Changing):
    __tablename__ = "members"
    __table_args__ = (UniqueConstraint("workspace_id", "account_id"),)
    noun = "member"

    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), index=True)
    role: Mapped[Role] = mapped_column()
    status: Mapped[MemberStatus] = mapped_column()


class ProjectRow(Owned, Changing):
    __tablename__ = "projects"
    __table_args__ = (UniqueConstraint("workspace_id", "slug"),)
    noun = "Project"

    name: Mapped[str] = mapped_column()
    slug: Mapped[str] = mapped_column()
    project_json: Mapped[dict[str, Any]] = mapped_column()  # free-form: the user's own document
