"""What a plan finds out about the places that its terraform_remote_state blocks name."""

from takosumi.base.errors import Failure
from takosumi.ledger import runs
from takosumi.ledger.dependencies import pins
from takosumi.ledger.dependencies.former_states import Reads
from takosumi.ledger.runs import results
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner.masking import Masker
from takosumi.runner.tofu import remote_state
from takosumi.runner.tofu.plan import READ_IN_CHECK, ShownPlan
from takosumi.schemas.common import Diagnostic
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services

_MOST = 1000
WITHHELD = "output_withheld"


def unknown(checkout: Checkout, has_failed: bool) -> Reads:
    """Also of a plan that has succeeded: within a check, a read that fails only warns."""
    if not checkout.injected.is_redirected:
        return {}
    known = {name: read for read in checkout.injected.reads for name in read.spellings}
    asked = dict(remote_state.asked(checkout.workdir, checkout.folder.events_file))
    for name in asked.keys() & known.keys():
        if has_failed and (problem := known[name].problem):
            raise Failure.of(
                "dependency_outputs_unavailable", problem, "Stop reading it, or deploy it."
            )
    new = {name: place for name, place in asked.items() if name not in known}
    # The same place under ever new spellings, as with timestamp(), would never end.
    repeats = max((len(read.spellings) for read in checkout.injected.reads), default=0)
    if new and (len(known) + len(new) > _MOST or repeats > 20):
        raise Failure.of("too_large", "The module names too many remote states, or ever new ones.")
    return new


def drop_unused(
    s: Services, run: RunRow, checkout: Checkout, shown: ShownPlan, document: bytes
) -> RunRow:
    """So that a Dependency goes with the block that made it."""
    is_later = any(
        item.type == remote_state.TYPE and item.action_reason != READ_IN_CHECK
        for item in shown.resources
    )
    if is_later or runs.plan_options(run).target or run.dependency_snapshot_id is None:
        return run
    with s.database.read() as db:
        before = pins.of_run(db, run)
    kept, has_blocks = [], bool(remote_state.folders(checkout.graph))
    for pin in (pin.model_copy(deep=True) for pin in before):
        if pin.read and (pin.read.producer_id or not has_blocks):
            names = pin.read.spellings
            pin.read.spellings = [
                n for n in names if remote_state.file_name(n).encode() in document
            ]
        kept += [pin] if pin.read is None or pin.read.spellings else []
    if kept == before:
        return run
    with s.database.write() as db:
        return results.pin_dependencies(db, run, pins.store(db, run.workspace_id, kept))


def lost_values(
    s: Services, capsule: CapsuleRow, checkout: Checkout, shown: ShownPlan
) -> list[Diagnostic]:
    """With `defaults` or `try`, the plan goes on without an Output that is left out."""
    withheld = checkout.injected.withheld
    changing = (bytes(it.change.before) for it in shown.resource_changes if it.action and withheld)
    before = b"\n".join(changing).decode(errors="replace")
    used = [f'"{name}"' for name in withheld if before and Masker(withheld[name]).held_by(before)]
    found = hints(s, capsule, checkout, " ".join(used))
    return [item.model_copy(update={"severity": "warning", "code": WITHHELD}) for item in found]


def hints(s: Services, capsule: CapsuleRow, checkout: Checkout, said: str) -> list[Diagnostic]:
    found = []
    for read in checkout.injected.reads:
        if names := [name for name in read.withheld if f'"{name}"' in said]:
            with s.database.read() as db:
                producer = db.get(CapsuleRow, read.producer_id)
            ours, theirs = (f"{it.name}@{it.environment}" for it in (capsule, producer))
            command = f"takosumi dependency add {ours} --state-of {theirs} --sensitive"
            found.append(
                Diagnostic(
                    message=f'The Output "{names[0]}" of {theirs} is sensitive, so it is left out.',
                    detail=f"To allow it: {command}",
                )
            )
    return found
