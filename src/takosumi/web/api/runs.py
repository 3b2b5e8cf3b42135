import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Literal

from fastapi import Header, Query, Response
from fastapi.responses import StreamingResponse

from takosumi.base.errors import Refusal
from takosumi.base.retry import TRANSIENT
from takosumi.ledger import accounts, runs
from takosumi.ledger.runs import logs, views
from takosumi.schemas import codec
from takosumi.schemas.capsules import ApplyEnvelope
from takosumi.schemas.diff import PlanDiffEnvelope
from takosumi.schemas.runs import (
    ApplyRequest,
    ApproveRequest,
    AuditEvents,
    Logs,
    Remark,
    Run,
    RunEnvelope,
    RunPage,
    StreamEvent,
)
from takosumi.web.api.parameters import RunId, WorkspaceId
from takosumi.web.errors import NO_STORE
from takosumi.web.long_poll import Prefer, wait_for
from takosumi.web.routing import Call, LongPaged, read_inline, router
from takosumi.workflows.plans import plan_json, saved_plan
from takosumi.workflows.run_requests import apply as applies

routes = router("runs")
_KEEP_ALIVE = 15


@routes.get("/workspaces/{workspaceId}/runs")
async def list_runs(
    call: Call,
    id: WorkspaceId,
    window: LongPaged,
    capsule_id: Annotated[str | None, Query(alias="capsuleId")] = None,
) -> RunPage:
    """Newest first, without each plan's resources and evidence."""
    return await call.read_inline(views.list_runs, id, window, capsule_id)


@routes.get("/runs/{runId}")
async def get_run(call: Call, id: RunId, prefer: Prefer = None) -> RunEnvelope:
    """One Run. `Prefer: wait=N` holds the answer until its type or status changes."""

    def look() -> Run:
        return call.read(views.get, id)

    def is_awaited(run: Run) -> bool:
        return not run.in_progress or (run.type, run.status) != (first.type, first.status)

    first = await call.read_inline(views.get, id)
    run = await wait_for(
        call.s.database.pubsub, first.workspace_id, prefer, first, look, is_awaited
    )
    return RunEnvelope(run=run)


@routes.get("/runs/{runId}/plan", response_model=PlanDiffEnvelope)
def get_plan(
    call: Call,
    id: RunId,
    format: Annotated[
        Literal["diff", "opentofu"], Query(description="`opentofu` is `tofu show -json`.")
    ] = "diff",
    preview: Annotated[
        bool, Query(description="Until the plan is made, take the diff without refreshing.")
    ] = False,
) -> PlanDiffEnvelope | Response:
    """The attribute diff, with sensitive values taken out."""
    if format == "diff":
        read = saved_plan.read_first_diff if preview else saved_plan.read_diff
        return read(call.s, call.caller, id)
    document = plan_json.read(call.s, call.caller, id)
    return Response(document, headers=NO_STORE, media_type="application/json")


@routes.get("/runs/{runId}/logs")
def get_logs(call: Call, id: RunId, cursor: str | None = None) -> Logs:
    """The Run's diagnostics and masked log lines. `nextCursor` leads to more."""
    return call.read(logs.read, call.s.vault, id, cursor)


@routes.get("/runs/{runId}/events")
def get_audit_events(call: Call, id: RunId) -> AuditEvents:
    """What happened to the Run, and who did it."""
    return AuditEvents(audit_events=call.read(views.audit_events, id))


@routes.get(
    "/runs/{runId}/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def stream_run(
    call: Call,
    id: RunId,
    cursor: str | None = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> StreamingResponse:
    """Server-sent `{run, lines?}` events, until the plan or the apply ends."""

    def look(after: str | None) -> tuple[StreamEvent, str, bool]:
        with call.s.database.read() as db:
            # A stream is long, so its token and membership are checked on every look.
            return logs.read_stream_event(
                db, accounts.authenticate(db, call.secret), call.s.vault, id, after
            )

    first = await read_inline(call.s, partial(look, last_event_id or cursor))

    async def events() -> AsyncIterator[bytes]:
        (event, position, more), pubsub = first, call.s.database.pubsub
        sent, sent_at = None, 0.0
        with pubsub.subscribe(event.run.workspace_id, id) as pause:
            while not pubsub.closed:
                if event.lines or event.run != sent:
                    yield b"id: %b\ndata: %b\n\n" % (position.encode(), codec.dumps(event))
                    sent, sent_at = event.run, time.monotonic()
                elif time.monotonic() - sent_at > _KEEP_ALIVE:
                    yield b": still working\n\n"
                    sent_at = time.monotonic()
                if not more and not event.run.in_progress:
                    return
                await (asyncio.sleep(0) if more else pause())
                try:
                    event, position, more = await read_inline(call.s, partial(look, position))
                except (Refusal, *TRANSIENT):
                    return  # the client reconnects, and is told why then

    headers = NO_STORE | {"X-Accel-Buffering": "no"}
    return StreamingResponse(events(), media_type="text/event-stream", headers=headers)


@routes.post("/runs/{runId}/approve")
def approve_run(call: Call, id: RunId, body: ApproveRequest | None = None) -> RunEnvelope:
    """Approves this one plan. It applies nothing."""
    run = call.write(applies.approve, call.s, id, body or ApproveRequest())
    return RunEnvelope(run=call.read(views.of_row, run))


@routes.post("/runs/{runId}/apply", status_code=201)
def apply_run(call: Call, id: RunId, body: ApplyRequest | None = None) -> ApplyEnvelope:
    """Continues the same Run. Asking again returns it as it is."""
    return call.write(applies.request_apply, call.s, id, body or ApplyRequest())


@routes.post("/runs/{runId}/cancel")
def cancel_run(call: Call, id: RunId) -> RunEnvelope:
    """A Run that is running stays so until OpenTofu has stopped and its state is stored."""
    return RunEnvelope(run=call.read(views.of_row, call.write(runs.cancel, id)))


@routes.post("/runs/{runId}/acknowledge")
def acknowledge_run(call: Call, id: RunId, body: Remark | None = None) -> RunEnvelope:
    """Says that an interrupted apply's resources were checked, so that applies can go on."""
    return RunEnvelope(run=call.write(applies.acknowledge, id, body or Remark()))
