from typing import Annotated, Any

from fastapi import Depends, Path, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from takosumi.base.errors import Refusal
from takosumi.ledger.workspaces import trail
from takosumi.schemas.activity import AccountEventPage, ActivityFilter, ActivityPage, moment_of
from takosumi.schemas.people import Account, AccountPage, Disabled
from takosumi.web import exports
from takosumi.web.api.parameters import WorkspaceId
from takosumi.web.routing import Call, LongPaged, Paged, router
from takosumi.workflows.people import offboarding

routes = router("audit and accounts")
AccountId = Annotated[str, Path(alias="accountId")]
_Time = Annotated[
    str | None, Query(description="A date or a time, in UTC unless it has an offset.")
]
_LINES: dict[int | str, dict[str, Any]] = {200: {"content": {exports.MEDIA_TYPE: {}}}}


async def _filter(
    actor: Annotated[str | None, Query(max_length=256, description="An id or an address.")] = None,
    capsule_id: Annotated[str | None, Query(alias="capsuleId", max_length=256)] = None,
    action: Annotated[
        str | None, Query(max_length=256, description="`run.applied`, or `run`.")
    ] = None,
    since: _Time = None,
    until: _Time = None,
) -> ActivityFilter:
    try:
        start, end = moment_of(since), moment_of(until, is_end=True)
    except ValueError:
        raise Refusal("since and until: must be a date or a time in ISO 8601") from None
    return ActivityFilter(actor=actor, capsule_id=capsule_id, action=action, since=start, until=end)


Wanted = Annotated[ActivityFilter, Depends(_filter)]


@routes.get("/workspaces/{workspaceId}/activity")
async def list_activity(
    call: Call, id: WorkspaceId, window: LongPaged, wanted: Wanted
) -> ActivityPage:
    """The Workspace's audit trail, newest first."""
    if any(value for _, value in wanted):  # a filter may pass over many events
        return await run_in_threadpool(call.read, trail.list_events, id, window, wanted)
    return await call.read_inline(trail.list_events, id, window, wanted)


@routes.get(
    "/workspaces/{workspaceId}/activity/export", response_class=StreamingResponse, responses=_LINES
)
def export_activity(call: Call, id: WorkspaceId, wanted: Wanted) -> StreamingResponse:
    """All of it, one event to a line."""
    return exports.as_lines(lambda window: call.read(trail.list_events, id, window, wanted))


@routes.get("/admin/activity")
def list_account_activity(call: Call, window: LongPaged, wanted: Wanted) -> AccountEventPage:
    """For operators: sign-ins, changes to credentials, and operators' commands."""
    return call.read(offboarding.list_events, window, wanted)


@routes.get("/admin/accounts")
def list_accounts(call: Call, window: Paged) -> AccountPage:
    """For operators: every account."""
    return call.read(offboarding.list_accounts, window)


@routes.post("/admin/accounts/{accountId}/disable")
def disable_account(call: Call, id: AccountId) -> Disabled:
    """For operators: ends all of its credentials and memberships at once."""
    return call.write(offboarding.disable, id)


@routes.post("/admin/accounts/{accountId}/enable")
def enable_account(call: Call, id: AccountId) -> Account:
    """For operators: lets it sign in again."""
    return call.write(offboarding.enable, id)
