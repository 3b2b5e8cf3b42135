"""A state edit as a Run. Where rules ask for approval it waits, and is reviewed like a plan."""

from pydantic import Field

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, activity, capsules, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs, following, freezes
from takosumi.ledger.runs import results, reviews
from takosumi.ledger.runs.stages import REVIEWABLE, stage_of
from takosumi.ledger.state import secrets
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PendingEdit, StoredState
from takosumi.ledger.tables.runs import Kind, RunRow, Stage
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.rules import evaluate
from takosumi.runner.rules.subject import edited_resources
from takosumi.schemas import codec
from takosumi.schemas.common import Wire
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.rules import Review
from takosumi.schemas.selection import full_name
from takosumi.schemas.state import StateOrigin
from takosumi.secrecy.net import Secret
from takosumi.workflows import resource_index
from takosumi.workflows.run_requests import ending
from takosumi.workflows.run_requests.plan import deployed_snapshot
from takosumi.workflows.services import Services


class Brought(Wire):
    """What the Capsule that gave resources knew to be secret in them."""

    secrets: list[Secret] = Field(repr=False)
    keys: list[str] = Field(repr=False)


def judge(db: Session, capsule: CapsuleRow, diff: PlanDiff) -> bool:
    """Whether a policy rule asks for approval. An edit changes no value, so rules get none."""
    rules = access.policy_of(db, capsule.workspace_id).rules_for(capsule.environment)
    about = {"operation": "state_edit", "ref": capsule.lane_ref, "commit": ""}
    subject = {
        "capsule": policy.subject_of(capsule, configs.settings_of(db, capsule)),
        "plan": about | dict(diff.summary) | {"changes": diff.changes},
        "resources": edited_resources(diff),
    }
    found = [it for it in evaluate.findings(rules, codec.dumps(subject)) if not it.lacks_value]
    if denials := [str(it) for it in found if it.effect == "deny"]:
        head = f'Policy rules deny this edit of the state of "{full_name(capsule)}".'
        raise Conflict("\n".join([head, *denials]), reason=policy.DENIED)
    return any(it.effect == "require_approval" for it in found)


def required_review(db: Session, capsule: CapsuleRow, by_rule: bool) -> Review | None:
    """None where the owner who edits could give the only approval unasked."""
    reasons = ["state_edit", *["rule"] * by_rule]
    review = reviews.required(db, capsule.workspace_id, capsule.environment, reasons)
    is_held = review and (review.required > 1 or review.not_by_requester or review.reasons[1:])
    return review if is_held else None


def begin(db: Session, capsule: CapsuleRow, actor: str, edit: PendingEdit | None = None) -> RunRow:
    kind: Kind = "state_edit" if edit else "restore"
    run = runs.create(db, kind, capsule.workspace_id, actor, edit, capsule=capsule)
    run = results.pin_code(db, results.pin_state(db, run, capsule), deployed_snapshot(db, capsule))
    return runs.move(db, results.describe_edit(db, run) if edit else run, Stage.RUNNING)


def make_current(
    db: Session, s: Services, run: RunRow, actor: str, stored: StoredState, origin: StateOrigin
) -> StateVersionRow:
    capsule = db.get(CapsuleRow, run.capsule_id)
    freezes.require_none(capsule)
    current = state.current(db, capsule)
    version = state.add(db, run, stored, origin, partial=bool(current and current.partial))
    if isinstance(edit := run.options, PendingEdit) and edit.brought_ref:
        brought = Brought.model_validate(s.blobs.read_json(edit.brought_ref))
        secrets.add(db, s.vault, version, brought.secrets)
        keys = sorted({*state.secret_keys(s.vault, version), *brought.keys})
        state.set_secret_keys(db, s.vault, version, keys)
        capsules.pin_new_providers(db, capsule, edit.provider_lock)
        if edit.files_ref:
            state.set_files(db, version, edit.files_ref)
    runs.move(db, results.save_state(db, run, version.id), Stage.SUCCEEDED)
    why = f"The state was replaced by hand, in generation {version.generation}."
    runs.expire_plans(db, capsule.id, "state_generation_mismatch", why)
    activity.record(db, actor, "state_version.created", version, run.id, origin=origin)
    resource_index.update(db, s, capsule.id)
    return version


def together(db: Session, run: RunRow) -> list[RunRow]:
    """With the other half, if it is a move between Capsules."""
    other = runs.counterpart_of(run)
    return [run, db.get(RunRow, other.run_id)] if other else [run]


def why_orphaned(db: Session, run: RunRow) -> tuple[str, str] | None:
    is_alone = any(stage_of(other) not in REVIEWABLE for other in together(db, run)[1:])
    return ("move_called_off", "The other half of the move was called off.") if is_alone else None


def require_applicable(db: Session, run: RunRow) -> None:
    if orphaned := why_orphaned(db, run):
        raise Conflict(f"{orphaned[1]} Make it again.", reason=orphaned[0])
    for each in together(db, run):
        capsule = db.get(CapsuleRow, each.capsule_id)
        capsules.require_live(capsule)
        capsules.require_idle(capsule)
        freezes.require_none(capsule)
        if capsule.current_state_version_id != each.base_state_version_id:
            message = "The state has changed since this edit was made. Make it again."
            raise Conflict(message, reason="state_generation_mismatch")


def carry_out(db: Session, s: Services, run: RunRow, actor: str) -> None:
    edit, capsule = runs.options_of(run, PendingEdit), db.get(CapsuleRow, run.capsule_id)
    if edit.releases:
        runs.move(db, run, Stage.SUCCEEDED)
        ending.end(db, s, capsule, actor, "released")
        return
    make_current(db, s, run, actor, edit.stored, edit.origin)
    if edit.counterpart:  # until the code has moved too, a plan would make the resources again
        following.pause(db, capsule.id)
    if edit.command:
        facts = {"addresses": edit.command[1:], "counterpart": edit.counterpart}
        activity.record(db, actor, f"capsule.state_{edit.command[0]}", capsule, run.id, **facts)


def apply(db: Session, caller: Caller, s: Services, run: RunRow) -> RunRow:
    capsules.lock(db, caller, run.capsule_id or "", Action.OWN)
    require_applicable(db, run)
    for each in together(db, run):
        diff = PlanDiff.model_validate(
            s.blobs.read_json(runs.options_of(each, PendingEdit).diff_ref)
        )
        if judge(db, db.get(CapsuleRow, each.capsule_id), diff) and each.review is None:
            raise Conflict(
                "A new rule asks for approval. Make the edit again.", reason="policy_changed"
            )
        review = reviews.require_approved(db, each)
        if each.stage == Stage.AWAITING_APPROVAL:  # in 0.1.0, an approver came back
            each = runs.move(db, each, Stage.PLANNED, event="approved")
        each = runs.move(db, runs.queue_apply(db, each, caller.account_id, review), Stage.APPLYING)
        carry_out(db, s, each, caller.account_id)
    return db.get(RunRow, run.id)
