from collections.abc import Iterator
from contextlib import suppress

from takosumi.client import answers
from takosumi.client.diff import Diff, DiffEnvelope
from takosumi.client.transport import Transport, Unreachable, path, patiently, waiting
from takosumi.schemas import codec
from takosumi.schemas import runs as r
from takosumi.schemas.rules import PolicyRule, PolicyTest, PolicyTestRequest, StockRules


class RunRoutes(Transport):
    """Runs"""

    def runs(self, workspace_id: str, *, capsule_id: str | None = None) -> Iterator[r.Run]:
        """The Workspace's Runs, or one Capsule's, newest first."""
        route = path("/workspaces/{}/runs", workspace_id)
        for page in self._pages(r.RunPage, route, capsuleId=capsule_id):
            yield from page.runs

    def run(self, run_id: str, *, wait: int = 0) -> r.Run:
        """One Run. It waits up to `wait` seconds for its type or status to change."""
        return self._call(r.RunEnvelope, "GET", path("/runs/{}", run_id), None, waiting(wait)).run

    def wait(self, run_id: str) -> r.Run:
        """Until the current phase has ended. A Run that fails is returned, and raises nothing."""
        while (run := patiently(self.run)(run_id, wait=30)).in_progress:
            pass
        return run

    def plan_diff(self, run_id: str) -> Diff:
        """What the plan changes, with sensitive values taken out. `print` shows it readably."""
        return self._call(DiffEnvelope, "GET", path("/runs/{}/plan", run_id)).plan

    def preview(self, run_id: str) -> Diff | None:
        """The diff without refreshing, while `Run.preview` is set. None once the plan is made."""
        found = self._call(DiffEnvelope, "GET", path("/runs/{}/plan", run_id), preview="true")
        return found.plan if found.preview else None

    def plan_json(self, run_id: str) -> bytes:
        """`tofu show -json`, without sensitive values."""
        with self._open("GET", path("/runs/{}/plan", run_id), format="opentofu") as response:
            return response.read()

    def logs(self, run_id: str, *, cursor: str | None = None) -> r.Logs:
        """One page of lines, with the diagnostics and the audit events."""
        return self._call(r.Logs, "GET", path("/runs/{}/logs", run_id), cursor=cursor)

    def stream(self, run_id: str) -> Iterator[r.StreamEvent]:
        """Every change and log line, once each, until the current phase has ended."""
        cursor, route = None, path("/runs/{}/stream", run_id)
        while True:
            ended = False
            with suppress(Unreachable), self._open("GET", route, cursor=cursor) as response:
                for position, data in _events(response.iter_bytes()):
                    event, cursor = answers.read(r.StreamEvent, codec.loads(data)), position
                    ended = not event.run.in_progress
                    yield event
            if ended and not patiently(self.logs)(run_id, cursor=cursor).lines:
                return
            patiently(self.run)(run_id, wait=1)

    def approve(
        self, run_id: str, *, plan_digest: str | None = None, reason: str | None = None
    ) -> r.Run:
        body = r.ApproveRequest(plan_digest=plan_digest, reason=reason)
        return self._call(r.RunEnvelope, "POST", path("/runs/{}/approve", run_id), body).run

    def apply(self, run_id: str, *, plan_digest: str | None = None) -> r.Run:
        """Only starts the apply. `apply_and_wait` sees it through."""
        body = r.ApplyRequest(plan_digest=plan_digest)
        return self._call(r.RunEnvelope, "POST", path("/runs/{}/apply", run_id), body).run

    def stock_rules(self) -> list[PolicyRule]:
        return self._call(StockRules, "GET", "/policy-rules").rules

    def test_policy(self, run_id: str, rules: list[PolicyRule] | None = None) -> PolicyTest:
        """Without `rules`, those of the Workspace."""
        route = path("/runs/{}/policy-tests", run_id)
        return self._call(PolicyTest, "POST", route, PolicyTestRequest(rules=rules))

    def cancel(self, run_id: str) -> r.Run:
        return self._call(r.RunEnvelope, "POST", path("/runs/{}/cancel", run_id)).run

    def acknowledge(self, run_id: str, *, reason: str | None = None) -> r.Run:
        route = path("/runs/{}/acknowledge", run_id)
        return self._call(r.RunEnvelope, "POST", route, r.Remark(reason=reason)).run


def _events(chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    """Each event's id and data. Split as bytes: as text, U+2028 in a log would end a line."""
    rest = b""
    for chunk in chunks:
        *blocks, rest = (rest + chunk).split(b"\n\n")
        for block in blocks:
            fields = dict(line.partition(b": ")[::2] for line in block.split(b"\n"))
            if b"data" in fields:
                yield fields[b"id"].decode(), fields[b"data"]
