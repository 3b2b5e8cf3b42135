"""What the calls that wait raise when the work itself does not succeed."""

from collections.abc import Sequence

from takosumi.diffs.plain_text import text
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import Run


class Failed(Exception):
    """An install, a sync, a plan or an apply did not succeed. Its text says why.

    `step` is `install`, `sync`, `plan` or `apply`, and `code` the stable cause. `run` is the Run
    that it concerns, or None if an install failed outside one. `diagnostics` has each error and
    warning, and `log` the last lines that OpenTofu or a script wrote in that step.
    """

    def __init__(
        self,
        step: str,
        code: str,
        message: str,
        run: Run | None = None,
        diagnostics: Sequence[Diagnostic] = (),
        log: Sequence[str] = (),
    ) -> None:
        self.step, self.code, self.run = step, code, run
        self.diagnostics, self.log = list(diagnostics), list(log)
        errors = (str(item) for item in diagnostics if item.severity == "error")
        lines = [message, *(error for error in errors if error not in message)]
        if log:
            lines += ["The log ends with:", *(f"  {line}" for line in log)]
        super().__init__(text("\n".join(lines)).plain)


class NeedsApproval(Failed):
    """A kind of `Failed`: the plan lacks an approval, so nothing was applied.

    The plan stays open. `run.review` says how many approvals it needs, and why.
    """
