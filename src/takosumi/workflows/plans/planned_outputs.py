"""The Outputs that a pull request's plan would give, for its consumers to be planned on."""

from typing import Any

import msgspec

from takosumi.diffs.marks import has_mark
from takosumi.ledger.state.outputs import types_of
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlannedOutputs
from takosumi.ledger.tables.state import OutputRow
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.schemas import codec
from takosumi.schemas.state import OutputFacts
from takosumi.workflows.execution.dependency_inputs import outputs_in
from takosumi.workflows.services import Services


class _Values(msgspec.Struct):
    outputs: dict[str, msgspec.Raw] = {}


class _Plan(msgspec.Struct):
    planned_values: _Values = msgspec.field(default_factory=_Values)


def store(
    s: Services, capsule: CapsuleRow, shown: ShownPlan, document: bytes, masker: Masker
) -> PlannedOutputs:
    with s.database.read() as db:
        present = db.find(OutputRow, capsule.output_id)
    old_facts = present.facts if present else {}
    unknown = [name for name, it in shown.output_changes.items() if has_mark(it.after_unknown)]
    planned = msgspec.json.decode(document, type=_Plan).planned_values.outputs
    old = outputs_in(s, present.state_version_id) if present and unknown else {}
    kept: dict[str, Any] = {name: old[name] for name in unknown if name in old_facts}
    facts, nulls = {name: old_facts[name] for name in kept}, []
    for name in planned.keys() - unknown:
        output = codec.loads(bytes(planned[name]))
        if (value := output.get("value")) is None:
            nulls.append(name)
            continue
        fingerprint, was = s.vault.fingerprint([capsule.id, value]), old_facts.get(name)
        is_same = was is not None and was.fingerprint == fingerprint
        is_secret = was.sensitive if was and is_same else masker.value(value) != value
        kept[name], facts[name] = (
            output,
            OutputFacts(
                fingerprint=fingerprint,
                sensitive=bool(output.get("sensitive")) or is_secret,
                types=types_of(value),
            ),
        )
    return PlannedOutputs(
        ref=s.blobs.put("plans", codec.dumps({"outputs": kept})),
        state_version_id=present.state_version_id if present else "",
        facts=facts,
        nulls=sorted(nulls),
        unknown=sorted(unknown),
    )
