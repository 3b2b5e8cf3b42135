"""Policy rules: checking them when they are set, and trying them on a past plan."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Literal

from takosumi.base import files
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import digest
from takosumi.ledger import access, runs, workspaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.rules import checks, evaluate
from takosumi.runner.tree import Tree
from takosumi.schemas import codec
from takosumi.schemas.policy import Policy
from takosumi.schemas.rules import (
    ByEnvironment,
    Check,
    PolicyRule,
    PolicyTest,
    PolicyTestRequest,
    StockRules,
    status_of,
)
from takosumi.schemas.workspaces import Workspace, WorkspacePatch
from takosumi.workflows.services import Services


@cache
def stock_rules() -> StockRules:
    text = resources.files("takosumi.runner.rules").joinpath("stock.toml").read_text("utf-8")
    return StockRules.model_validate(tomllib.loads(text))


def _require_compilable(rules: Sequence[PolicyRule]) -> None:
    if found := evaluate.compile_errors(rules):
        raise Invalid(" ".join(f'Correct the rule "{n}": {why}.' for n, why in found.items()))


def update_workspace(s: Services, caller: Caller, id: str, patch: WorkspacePatch) -> Workspace:
    """A rule with a typing error would deny every plan, so it is refused here."""
    if patch.policy:
        with s.database.read() as db:
            access.require(db, caller, Action.WRITE, id)
            held = policy.of_workspace(db, id).checks or []
        if patch.policy.rules:
            _require_compilable(patch.policy.rules)
        for check in patch.policy.checks or []:
            if check not in held:
                _require_runnable(s, id, check)
    with s.database.write() as db:
        access.require(db, caller, Action.WRITE, id)
        for check in (patch.policy.checks if patch.policy else None) or []:
            if check.rules and check not in held:  # retention may have taken it meanwhile
                access.load_within(db, id, SnapshotRow, check.rules.source_snapshot_id)
        return workspaces.update(db, caller, id, patch)


def _has_folder(s: Services, snapshot: SnapshotRow, path: str) -> bool:
    tree = Tree.model_validate(s.blobs.read_json(snapshot.tree_ref))
    with files.scratch(s.settings.scratch_dir) as copy, s.blobs.open(snapshot.archive_ref) as data:
        tree.unpack(data, copy)
        return tree.folder(path, copy) is not None


def _require_runnable(s: Services, workspace_id: str, check: Check) -> None:
    known = checks.programs()
    if check.program and check.program not in known:
        raise Invalid(
            f'The check "{check.name}" must name one of {", ".join(known)}, or a command.'
        )
    if check.rules:
        id, path = check.rules.source_snapshot_id, check.rules.path
        with s.database.read() as db:
            snapshot = access.load_within(db, workspace_id, SnapshotRow, id)
        if not _has_folder(s, snapshot, path):
            raise Invalid(
                f'The rules of the check "{check.name}" have no folder {path} at commit '
                f"{snapshot.resolved_commit[:10]}. Commit it, or correct the path (--rules-path)."
            )
    elif check.program and known[check.program].needs_rules and not check.command:
        raise Invalid(f'The check "{check.name}" needs rules: say where they are (--rules).')


def version(rules: Sequence[ByEnvironment]) -> str:
    return digest(codec.canonical(list(rules)))


def replace_rules(
    s: Services,
    caller: Caller,
    id: str,
    name: Literal["approval_rules", "rules", "drift_checks"],
    rules: Sequence[ByEnvironment],
    seen: str,
) -> None:
    """One list of the policy, unless someone has changed it since its `version` was `seen`."""
    with s.database.read() as db:
        access.require(db, caller, Action.WRITE if name == "drift_checks" else Action.OWN, id)
    _require_compilable([rule for rule in rules if isinstance(rule, PolicyRule)])
    with s.database.write() as db:
        db.get(WorkspaceRow, id, lock=True)
        held = dict(policy.of_workspace(db, id))
        if version(held[name] or []) != seen:
            raise Conflict("Someone changed these rules meanwhile. Check them, and save again.")
        changed = Policy(**held | {name: list(rules) or None})
        workspaces.update(db, caller, id, WorkspacePatch(policy=changed))


def dry_run(s: Services, caller: Caller, run_id: str, request: PolicyTestRequest) -> PolicyTest:
    """What the rules would have said of a past plan. It changes nothing."""
    with s.database.read() as db:
        run = access.load(db, caller, Action.WRITE, RunRow, run_id)
        plan, own = db.find(PlanRow, run.id), policy.of_workspace(db, run.workspace_id).rules
    if plan is None:
        raise Conflict(f"Run {run.id} has no plan. Choose another.", reason="plan_not_ready")
    if run.plan_pruned:
        raise runs.plan_removed(run)
    _require_compilable(request.rules or [])
    given = own or [] if request.rules is None else request.rules
    rules = [rule for rule in given if rule.covers(run.environment or "")]
    found = evaluate.findings(rules, s.blobs.read(plan.subject_ref))
    names = [rule.name for rule in rules]
    return PolicyTest(run_id=run.id, status=status_of(found), evaluated=names, findings=found)
