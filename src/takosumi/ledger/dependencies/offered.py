"""The Outputs that a producer offers. OpenTofu leaves those that are null out of the state."""

from collections.abc import Mapping
from typing import get_args

from takosumi.base.database import Session
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlannedOutputs, PlanOptions
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.schemas.builds import OutputType
from takosumi.schemas.state import OutputFacts

NULL = "null"  # in place of a fingerprint
Planned = Mapping[str, PlannedOutputs]  # by Capsule, in place of what it offers today
Offer = OutputRow | PlannedOutputs


def of(db: Session, producer: CapsuleRow, planned: Planned | None) -> Offer | None:
    if producer.status == "destroyed":
        return None
    return (planned or {}).get(producer.id) or db.find(OutputRow, producer.output_id)


def _null(*, sensitive: bool) -> OutputFacts:
    return OutputFacts(fingerprint=NULL, sensitive=sensitive, types=list(get_args(OutputType)))


def fact(db: Session, output: Offer | None, name: str) -> OutputFacts | None:
    if output is None or name in output.facts:
        return output.facts[name] if output else None
    if isinstance(output, PlannedOutputs):
        return _null(sensitive=False) if name in output.nulls else None
    run = db.get(RunRow, db.get(StateVersionRow, output.state_version_id).created_by_run_id)
    report = db.find(ReportRow, run.compatibility_report_id)
    # An apply with targets leaves out Outputs that it has not worked out.
    if report is None or not isinstance(run.options, PlanOptions) or run.options.target:
        return None
    for item in report.facts.root_module_outputs:
        if item.name == name and not item.ephemeral:
            return _null(sensitive=bool(item.sensitive))
    return None
