"""The Outputs that a producer offers. OpenTofu leaves those that are null out of the state."""

from typing import get_args

from takosumi.base.database import Session
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.schemas.builds import OutputType
from takosumi.schemas.state import OutputFacts

NULL = "null"  # in place of a fingerprint


def fact(db: Session, output: OutputRow | None, name: str) -> OutputFacts | None:
    if output is None or name in output.facts:
        return output.facts[name] if output else None
    run = db.get(RunRow, db.get(StateVersionRow, output.state_version_id).created_by_run_id)
    report = db.find(ReportRow, run.compatibility_report_id)
    # An apply with targets leaves out Outputs that it has not worked out.
    if report is None or not isinstance(run.options, PlanOptions) or run.options.target:
        return None
    for item in report.facts.root_module_outputs:
        if item.name == name and not item.ephemeral:
            types = list(get_args(OutputType))
            return OutputFacts(fingerprint=NULL, sensitive=bool(item.sensitive), types=types)
    return None
