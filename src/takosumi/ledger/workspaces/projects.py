import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.workspaces import ProjectRow
from takosumi.schemas.workspaces import Project, ProjectCreate


def default_id(workspace_id: str) -> str:
    return f"prj_default_{workspace_id}"


def create_default(db: Session, workspace_id: str) -> None:
    db.insert(
        ProjectRow,
        id=default_id(workspace_id),
        workspace_id=workspace_id,
        name="Default",
        slug="default",
        project_json={},
    )


def create(db: Session, caller: Caller, workspace_id: str, request: ProjectCreate) -> Project:
    access.require(db, caller, Action.WRITE, workspace_id)
    row = db.insert_new(
        ProjectRow,
        id=new_id("prj"),
        workspace_id=workspace_id,
        name=request.name,
        slug=request.slug,
        project_json=request.project_json,
    )
    if row is None:
        raise Conflict(f'This Workspace already has a Project "{request.slug}". Choose another.')
    activity.record(db, caller.account_id, "project.created", row)
    return Project.of(row)


def get(db: Session, caller: Caller, project_id: str) -> Project:
    return Project.of(access.load(db, caller, Action.READ, ProjectRow, project_id))


def list_projects(db: Session, caller: Caller, workspace_id: str) -> list[Project]:
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(ProjectRow).where(ProjectRow.workspace_id == workspace_id)
    return [Project.of(row) for row in db.all(query.order_by(ProjectRow.created_at, ProjectRow.id))]
