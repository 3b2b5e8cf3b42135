from collections import deque

from takosumi.client.capsules import CapsuleRoutes
from takosumi.client.failures import Failed, NeedsApproval
from takosumi.client.runs import RunRoutes
from takosumi.client.sources import SourceRoutes
from takosumi.client.transport import ApiError, patiently
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.installs import InstallRequest
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import SyncRequest

_LAST_LINES = 20
_WELL = ("succeeded", "waiting_approval")


class Deploying(CapsuleRoutes, SourceRoutes, RunRoutes):
    """Calls that wait, and raise `Failed`"""

    def install_and_plan(
        self, workspace_id: str, request: InstallRequest, *, key: str | None = None
    ) -> Run:
        """Makes a Capsule, and gives its first plan. Nothing is applied."""
        plan = self.install(workspace_id, request, key=key)
        if plan.phase == "reviewable" and plan.plan_run_id:
            return self._ended_well(plan.plan_run_id)
        if last := plan.plan_run_id or plan.source_sync_run_id:
            self._ended_well(last)  # if the cause lies in a Run, that has more to say
        why = plan.diagnostic
        code, cause = (why.code, why.message) if why else (plan.phase, "")
        message, found = f"The install failed: {cause}", [Diagnostic(code=code, message=cause)]
        raise Failed("install", code, message, diagnostics=found)

    def plan_newest(self, capsule_id: str) -> Run:
        """Fetches the ref that the Capsule follows, and gives a plan of its newest commit.

        If the fetch fails, nothing is planned. The plan may still need approval.
        """
        fetch = SyncRequest(intent="manual_plan", capsule_id=capsule_id)
        self._ended_well(self.sync(self.capsule(capsule_id).source_id, fetch).id)
        return self._ended_well(self.plan(capsule_id).id)

    def apply_and_wait(self, run: Run) -> Run:
        """Applies exactly the plan that `run` has, and gives the Run once that has succeeded.

        It approves nothing: a plan that lacks an approval raises `NeedsApproval`.
        """
        if run.plan_digest is None:  # or a plan that nobody has seen might be applied
            raise ValueError(f"Run {run.id} has no plan. Give a Run whose plan has succeeded.")
        try:
            # Asking twice applies once, so a lost answer is no reason to give up.
            patiently(self.apply)(run.id, plan_digest=run.plan_digest)
        except ApiError as error:
            if error.reason != "approval_required":
                raise
            raise NeedsApproval("apply", error.reason, error.message, self.run(run.id)) from None
        if (ended := self.wait(run.id)).status != "succeeded":
            raise self._failure(ended)
        return ended

    def _ended_well(self, run_id: str) -> Run:
        if (run := self.wait(run_id)).status not in _WELL:
            raise self._failure(run)
        return run

    def _failure(self, run: Run) -> Failed:
        step = "sync" if run.type == "source_sync" else "apply" if run.applied_by else "plan"
        cursor, last = None, deque[str](maxlen=_LAST_LINES)
        while True:
            page = patiently(self.logs)(run.id, cursor=cursor)
            own = (line for line in page.lines if line.phase == step)
            last.extend(line.message for line in own if line.event != "diagnostic")
            if not (page.lines and (cursor := page.next_cursor)):
                break
        fate = {"cancelled": "was cancelled"}.get(run.status, run.status)
        message = f"The {step} {fate} ({run.id})" + (f": {run.error}" if run.error else ".")
        return Failed(step, run.error_code or run.status, message, run, page.diagnostics, last)
