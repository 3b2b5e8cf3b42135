"""The marks that a state from elsewhere lacks, kept from one plan of it for the next.

A plan that destroys, forgets or only refreshes a resource has no new value to take them from.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from takosumi.diffs.marks import child, sensitive_parts
from takosumi.ledger.runs import kinds
from takosumi.ledger.state import secrets as remembered
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.masking.plan_json import resources_in
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.schemas import codec
from takosumi.workflows.services import Services


def remember(s: Services, run: RunRow, shown: ShownPlan) -> None:
    with s.database.read() as db:
        base = db.find(StateVersionRow, run.base_state_version_id)
    if base is None or not kinds.of(run).deploys or remembered.of_apply(s.vault, base):
        return
    found = set[remembered.Mark]()
    for item in shown.resource_changes:
        if item.action and item.change.is_marked:
            sides = item.change.sides()[0], item.change.own_sides()[0]
            carried, own = ({path for path, _ in sensitive_parts(side)} for side in sides)
            found |= {(item.previous_address or item.address, path) for path in carried - own}
    if found:
        with s.database.write() as db:
            remembered.add(db, s.vault, db.get(StateVersionRow, base.id, lock=True), [], found)


def _with_mark(marks: Any, value: Any, path: Sequence[str | int]) -> Any:
    if marks is True or not path:
        return True
    if (inner := child(value, path[0])) is None:
        return marks
    mark = _with_mark(child(marks, path[0]), inner, path[1:])
    if isinstance(value, list):
        return [mark if at == path[0] else child(marks, at) or False for at in range(len(value))]
    return (marks or {}) | {path[0]: mark}


def restore(s: Services, run: RunRow, document: Path) -> None:
    """In OpenTofu's JSON of the plan, so that all that reads it finds them."""
    with s.database.read() as db:
        base = db.find(StateVersionRow, run.base_state_version_id)
        missing = remembered.missing_marks(db, s.vault, base) if base else {}
    if not missing:
        return

    def mark(address: str, holder: dict[str, Any], value: str, marks: str) -> None:
        for path in missing.get(address, ()):
            holder[marks] = _with_mark(holder.get(marks), holder.get(value), path)

    plan = codec.loads(document.read_bytes())
    for part, sides in (("resource_changes", ["before"]), ("resource_drift", ["before", "after"])):
        for item in plan.get(part, []):
            change, address = item["change"], item.get("previous_address") or item["address"]
            # Where only a mark changes, the diff must go on saying so.
            for side in sides if change.get("before") != change.get("after") else ():
                mark(address, change, side, f"{side}_sensitive")
    for item in resources_in(plan.get("prior_state", {}).get("values", {}).get("root_module", {})):
        mark(item["address"], item, "values", "sensitive_values")
    document.write_bytes(codec.dumps(plan))
