"""A first diff for someone who waits: a plan without refreshing, beside the real one.

Only its masked diff leaves its folder. It has no saved plan, so nothing can approve or apply it.
"""

import os
from dataclasses import replace

import sqlalchemy as sa
import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Cancelled
from takosumi.base.retry import safe_summary
from takosumi.ledger import runs
from takosumi.ledger.runs import kinds, results
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner.diff.plans import build_diff
from takosumi.runner.masking import Masker
from takosumi.runner.supervisor import process
from takosumi.runner.tofu.plan import read_plan
from takosumi.runner.tofu.schema_replay import SchemaReplay
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff, first_step
from takosumi.schemas.runs import Preview
from takosumi.workflows import run_lifecycle
from takosumi.workflows.execution import follow
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.plans import commands, missing_marks
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services

log = structlog.get_logger()
_SLOW_REFRESH = 5
_LOOKED_BACK, _NAMED = 20, 100


def _refreshes_all(run: RunRow) -> bool:
    options = runs.plan_options(run)
    return options.mode != "output" and not options.target


def is_wanted(db: Session, run: RunRow) -> bool:
    options = runs.plan_options(run)
    is_persons = run.created_by != runs.SYSTEM and not (options.automatic or options.of_many)
    # A refresh and a drift check are about nothing but what a preview leaves out.
    is_about_drift = options.mode == "refresh" or kinds.of(run).health_signal == "drift"
    if is_about_drift or not ((is_persons or run.pull_request) and _refreshes_all(run)):
        return False
    earlier = sa.select(RunRow).where(
        RunRow.capsule_id == run.capsule_id,
        RunRow.planned_at.is_not(None),
        RunRow.timings.is_not(None),
    )
    found = db.all(earlier.order_by(RunRow.number.desc()).limit(_LOOKED_BACK))
    last = next((it.timings for it in found if _refreshes_all(it)), None)
    return bool(last and (last.refresh or 0) > _SLOW_REFRESH)


def differences(preview: PlanDiff, plan: PlanDiff) -> list[str]:
    """Where a reader of the one would have seen something else in the other."""

    def parts(diff: PlanDiff) -> set[tuple[str, bytes]]:
        found = {(it.address, codec.dumps(it)) for it in diff.resources}
        found |= {(it.address, b"drift") for it in diff.drift}
        return found | {(f"output.{first_step(it.path)}", codec.dumps(it)) for it in diff.outputs}

    return sorted({address for address, _ in parts(preview) ^ parts(plan)})[:_NAMED]


class Previewer:
    """Whatever goes wrong with it, the Run goes on without a preview."""

    def __init__(self, s: Services, run: RunRow, checkout: Checkout, masker: Masker) -> None:
        self._s, self._run, self._checkout, self._masker = s, run, checkout, masker
        self._folder = checkout.folder.part("previews", 0)
        self._is_awaited = False
        self._diff: PlanDiff | None = None

    def start(self, flags: list[str], replay: SchemaReplay | None) -> None:
        """Before the real plan, which changes the files that this copies."""
        folder, base = self._folder, self._checkout.folder.base_state_file
        try:
            folder.create()
            workdir = self._checkout.workdir.copy_to(folder.work)
            os.link(base, folder.base_state_file)
        except OSError as error:
            log.info("No preview was made", error=safe_summary(error))
            return
        steps = [
            replace(step, command=process.expendable(step.command))
            for step in commands.steps(workdir, [*flags, "-refresh=false"], replay)
        ]
        self._checkout.folder.tokens.release()  # the real plan's supervisor has not done so yet
        box, backend = workdir.box, workdir.backend
        folder.describe(
            follow.describe(self._s, self._run, box, folder.work, steps, backend=backend)
        )
        folder.start()
        self._is_awaited = True

    def look(self) -> None:
        if self._is_awaited and (result := self._folder.exit()):
            self._is_awaited = False
            try:
                if not (result.code or result.stopped):
                    self._publish()
            except Exception as error:
                log.info("No preview was made", error=safe_summary(error))

    def _publish(self) -> None:
        s, document = self._s, self._folder.path / commands.SHOWN
        missing_marks.restore(s, self._run, document)
        shown = read_plan(document.read_bytes())
        diff = build_diff(shown, self._masker.plus(self._checkout.secrets_in(shown)))
        ref = s.blobs.put("plans", codec.dumps(diff))
        try:
            with s.database.write() as db:
                run = run_lifecycle.require_claimed(s, db, self._run.id)
                results.save_preview(db, run, diff.changes, ref)
                if run.pull_request:
                    dispatch.enqueue_publish(
                        db, s.jobs, db.get(PullRequestRow, run.pull_request.id)
                    )
        except Cancelled:
            s.blobs.delete(ref)
            raise
        self._diff = diff

    def compared_with(self, plan: PlanDiff) -> Preview | None:
        if self._diff is None:
            return None
        return Preview(changes=self._diff.changes, differences=differences(self._diff, plan))
