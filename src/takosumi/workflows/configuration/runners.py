"""Whether a Workspace can use a runner profile on this server."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.workflows.services import Services


def require_usable(db: Session, s: Services, workspace_id: str, runner_id: str) -> None:
    profile = s.sandbox(runner_id).profile
    if profile.workspaces is not None:
        workspace = db.get(WorkspaceRow, workspace_id)
        if not {workspace.id, workspace.handle} & {*profile.workspaces}:
            raise Forbidden(
                f'The runner profile "{runner_id}" is kept for other Workspaces. Choose another '
                f"with --runner, or ask an operator to add {workspace.id} to it.",
                reason="runner_not_allowed",
            )
    problem = s.network_problem if profile.network == "own" else None
    if profile.denied_networks and not s.sandbox(runner_id).network:
        problem = problem or f'"{runner_id}" denies networks, which needs bubblewrap and pasta.'
    if problem and profile.pool in s.settings.pools and s.works:
        raise Conflict(problem, reason="runner_capability_missing")
