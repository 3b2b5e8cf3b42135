"""What every page of a Workspace shares: where it is, who is looking, and how a form fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from fastapi import Response
from pydantic import ValidationError

from takosumi.base.errors import Failure, NotFound, Refusal, Unauthenticated
from takosumi.base.paging import Window
from takosumi.ledger import access, workspaces
from takosumi.ledger.access import Action
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.workspaces import MemberRow, WorkspaceRow
from takosumi.schemas.problems import describe
from takosumi.schemas.workspaces import Workspace
from takosumi.web.pages.rendering import render, translate
from takosumi.web.pages.routing import Visit


@dataclass(frozen=True)
class WorkspaceContext:
    workspace: Workspace
    role: str
    others: list[Workspace]
    emails: dict[str, str]

    @property
    def url(self) -> str:
        return f"/w/{self.workspace.handle}"

    @property
    def can_write(self) -> bool:
        return self.role in Action.WRITE.roles

    @property
    def can_own(self) -> bool:
        return self.role in Action.OWN.roles

    def can_plan(self, environment: str | None) -> bool:
        policy = self.workspace.policy
        is_open = bool(policy and environment and policy.lets_members_plan(environment))
        return self.role in (Action.PLAN if is_open else Action.WRITE).roles

    def who(self, account_id: str | None) -> str:
        return self.emails.get(account_id or "", "Takosumi")


def context_of(visit: Visit, workspace_id: str) -> WorkspaceContext:
    """The roles here only choose what is offered. The use cases decide."""
    caller = visit.caller
    people = sa.select(AccountRow).join(MemberRow).where(MemberRow.workspace_id == workspace_id)
    with visit.s.database.read() as db:
        return WorkspaceContext(
            workspace=workspaces.get(db, caller, workspace_id),
            role=access.role_of(db, caller.account_id, workspace_id) or "viewer",
            others=workspaces.list_workspaces(db, caller, Window(), "updated_desc").workspaces,
            emails={account.id: account.email for account in db.all(people)},
        )


def context_named(visit: Visit, handle: str) -> WorkspaceContext:
    mine = sa.select(WorkspaceRow).where(access.visible_workspaces(visit.caller))
    with visit.s.database.read() as db:
        found = db.first(mine.where(WorkspaceRow.handle == handle))
    if found is None:
        raise NotFound("You are not a member of a Workspace with this name.")
    return context_of(visit, found.id)


def show(
    visit: Visit, place: WorkspaceContext, template: str, /, *, status: int = 200, **context: Any
) -> Response:
    return render(visit.request, f"dashboard/{template}", status=status, place=place, **context)


@dataclass
class FormErrors:
    """Why a form was refused, for showing it again with what was typed."""

    status: int = 200
    message: str | None = None
    fields: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.status != 200 or bool(self.message or self.fields)


@contextmanager
def form_errors(visit: Visit) -> Iterator[FormErrors]:
    """Return from the block on success. After it, the problems say what went wrong."""
    problems = FormErrors()
    try:
        yield problems
    except Unauthenticated:
        raise
    except ValidationError as error:
        problems.status = 400
        for item in error.errors():
            message = describe(item)
            problems.fields[".".join(map(str, item["loc"]))] = translate(visit.request, message)
    except (Refusal, Failure) as error:
        problems.status = getattr(error, "status", 409)
        problems.message = translate(visit.request, str(error))
