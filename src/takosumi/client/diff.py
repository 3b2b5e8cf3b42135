from takosumi.diffs import listing
from takosumi.schemas.common import Wire
from takosumi.schemas.diff import PlanDiff


class Diff(PlanDiff):
    """A `PlanDiff` that prints as `takosumi plan` shows it, without colours."""

    def __str__(self) -> str:
        return "\n".join(line.plain for line in listing.lines(self))


class DiffEnvelope(Wire):
    preview: bool = False
    plan: Diff
