"""Policy rules: checking them when they are set, and trying them on a past plan."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Literal

from takosumi.base import files
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import digest
from takosumi.ledger import access, runs, snapshot_files, workspaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.ledger.workspaces import coverage, policy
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

RuleList = Literal["approval_rules", "rules", "drift_checks"]


@cache
def stock_rules() -> StockRules:
    text = resources.files("takosumi.runner.rules").joinpath("stock.toml").read_text("utf-8")
    return StockRules.model_validate(tomllib.loads(text))


def _require_sound(rules: Sequence[PolicyRule], held: Policy) -> None:
    """A condition that is stored already passes, so that an old fault blocks no other change."""
    stored = {(rule.scope, rule.when) for rule in held.rules or []}
    if found := evaluate.compile_errors([it for it in rules if (it.scope, it.when) not in stored]):
        raise Invalid(" ".join(f'Correct the rule "{n}": {why}.' for n, why in found.items()))


def _environments(of: Policy) -> list[str]:
    lists = (of.approval_rules, of.rules, of.checks, of.drift_checks)
    return [name for rules in lists for rule in rules or [] for name in rule.environments or []]


def update_workspace(s: Services, caller: Caller, id: str, patch: WorkspacePatch) -> Workspace:
    """A rule with a typing error would deny every plan or none, so it is refused here."""
    new = patch.policy or Policy()
    with s.database.read() as db:
        access.require(db, caller, Action.WRITE, id)
        held = policy.of_workspace(db, id)
        coverage.require_separate(db, id, _environments(new), _environments(held))
    _require_sound(new.rules or [], held)
    added = [check for check in new.checks or [] if check not in (held.checks or [])]
    for check in added:
        _require_runnable(s, id, check)
    with s.database.write() as db:
        access.require(db, caller, Action.WRITE, id)
        for check in added:
            if check.rules:  # retention may have taken it meanwhile
                snapshot_files.take_up(db, check.rules.source_snapshot_id)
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
        if not _has_folder(s, snapshot_files.require(snapshot), path):
            raise Invalid(
                f'The rules of the check "{check.name}" have no folder {path} at commit '
                f"{snapshot.resolved_commit[:10]}. Commit it, or correct the path (--rules-path)."
            )
    elif check.program and known[check.program].needs_rules and not check.command:
        raise Invalid(f'The check "{check.name}" needs rules: say where they are (--rules).')


def key_of(rule: ByEnvironment) -> str:
    """A rule is known by all that it says, so a key never leads to one that was not seen."""
    return digest(codec.canonical(rule))[-16:]


def replace_rule(
    s: Services,
    caller: Caller,
    id: str,
    name: RuleList,
    key: str | None,
    rule: ByEnvironment | None,
) -> None:
    """Without a key the rule is added, and without a rule the key's is removed."""
    with s.database.read() as db:
        access.require(db, caller, Action.WRITE if name == "drift_checks" else Action.OWN, id)
        before = policy.of_workspace(db, id)
    _require_sound([rule] if isinstance(rule, PolicyRule) else [], before)
    with s.database.write() as db:
        db.get(WorkspaceRow, id, lock=True)
        held = dict(policy.of_workspace(db, id))
        rules: dict[str | None, ByEnvironment | None] = {key_of(it): it for it in held[name] or []}
        if key and key not in rules:
            if rule in rules.values():
                return  # the form was sent twice
            raise Conflict(
                "Someone changed or removed this rule meanwhile, so nothing was saved. "
                "These are the rules now."
            )
        kept = {key_of(it): it for it in (rules | {key: rule}).values() if it}
        if list(kept) != list(rules):
            changed = Policy(**held | {name: list(kept.values()) or None})
            workspaces.update(db, caller, id, WorkspacePatch(policy=changed))


def dry_run(s: Services, caller: Caller, run_id: str, request: PolicyTestRequest) -> PolicyTest:
    """What the rules would have said of a past plan. It changes nothing."""
    with s.database.read() as db:
        run = access.load(db, caller, Action.WRITE, RunRow, run_id)
        plan, held = db.find(PlanRow, run.id), policy.of_workspace(db, run.workspace_id)
    if plan is None:
        raise Conflict(f"Run {run.id} has no plan. Choose another.", reason="plan_not_ready")
    if run.plan_pruned:
        raise runs.plan_removed(run)
    _require_sound(request.rules or [], held)
    given = held.rules or [] if request.rules is None else request.rules
    rules = [rule for rule in given if rule.covers(run.environment or "")]
    found = evaluate.findings(rules, s.blobs.read(plan.subject_ref))
    names = [rule.name for rule in rules]
    return PolicyTest(run_id=run.id, status=status_of(found), evaluated=names, findings=found)
