from typing import Annotated

from fastapi import Path, Query

from takosumi.schemas.pull_requests import (
    GoAhead,
    PullRequestEnvelope,
    PullRequestNumber,
    PullRequestPage,
    PullRequestSetup,
    SettingsEnvelope,
    SettingsMade,
)
from takosumi.web.api.parameters import SourceId, WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.pull_requests import links, requests, views

routes = router("pull-requests")
PullRequestId = Annotated[str, Path(alias="pullRequestId")]


@routes.get("/sources/{sourceId}/pull-request-settings")
def get_pull_request_settings(call: Call, id: SourceId) -> SettingsEnvelope:
    """How the Source's pull requests are planned, if they are."""
    return SettingsEnvelope(settings=call.read(links.get, id))


@routes.put("/sources/{sourceId}/pull-request-settings")
def turn_on_pull_request_plans(call: Call, id: SourceId, body: PullRequestSetup) -> SettingsMade:
    """Tries the token on the forge first."""
    return SettingsMade(settings=links.turn_on(call.s, call.caller, id, body))


@routes.delete("/sources/{sourceId}/pull-request-settings", status_code=204)
def turn_off_pull_request_plans(call: Call, id: SourceId) -> None:
    """Cancels the plans that are at work."""
    call.write(links.turn_off, id)


@routes.post("/sources/{sourceId}/pull-requests", status_code=202)
def plan_pull_request(call: Call, id: SourceId, body: PullRequestNumber) -> PullRequestEnvelope:
    """Reads it from the forge and plans it afresh. This is no go-ahead."""
    return PullRequestEnvelope(pull_request=call.write(requests.plan, call.s, id, body.number))


@routes.get("/workspaces/{workspaceId}/pull-requests")
def list_pull_requests(
    call: Call,
    id: WorkspaceId,
    window: Paged,
    source_id: Annotated[str | None, Query(alias="sourceId")] = None,
    include_closed: Annotated[bool, Query(alias="includeClosed")] = False,
) -> PullRequestPage:
    """Newest first. Closed ones are left out unless they are asked for."""
    return call.read(views.list_pull_requests, id, window, source_id, include_closed)


@routes.get("/pull-requests/{pullRequestId}")
def get_pull_request(call: Call, id: PullRequestId) -> PullRequestEnvelope:
    """One pull request, with its plans and what it waits for."""
    return PullRequestEnvelope(pull_request=call.read(views.get, id))


@routes.post("/pull-requests/{pullRequestId}/go-ahead", status_code=202)
def give_go_ahead(call: Call, id: PullRequestId, body: GoAhead) -> PullRequestEnvelope:
    """Lets this one commit run with the credentials of every Capsule that it touches."""
    return PullRequestEnvelope(pull_request=call.write(requests.give_go_ahead, call.s, id, body))
