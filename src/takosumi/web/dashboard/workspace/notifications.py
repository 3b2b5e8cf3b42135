"""Notification channels and their delivery log. An address that was typed is never shown again."""

from collections.abc import Callable
from typing import Any

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from takosumi.integrations.notifications.services import SERVICES
from takosumi.ledger import notifications
from takosumi.ledger.notifications import log
from takosumi.ledger.workspaces import coverage
from takosumi.schemas.notifications import ChannelCreate, ChannelPatch, Notification, SecretRotation
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import environments, page, window
from takosumi.web.long_poll import wait_for
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.notifications import channels

routes = router()
_TAB = "/w/{handle}/settings/notifications"


def _tab(
    visit: Visit,
    place: WorkspaceContext,
    problems: FormErrors | None = None,
    secret: str | None = None,
) -> Response:
    sent = visit.request.query_params.get("sent")
    return page(
        visit,
        place,
        "settings_notifications",
        problems,
        channels=visit.read(notifications.list_channels, place.workspace.id).channels,
        log=visit.read(log.list_notifications, place.workspace.id, window(visit, 20)),
        services=[service.name for service in SERVICES],
        coverage=visit.read(coverage.read, place.workspace.id),
        secret=secret,
        sent=sent and visit.read(log.get, sent),
    )


def _done(handle: str, what: str) -> Response:
    return redirect(f"{_TAB.format(handle=handle)}?done={what}")


def _typed(visit: Visit, place: WorkspaceContext) -> dict[str, Any]:
    return {
        "name": visit.field("name").strip(),
        "url": visit.field("url").strip() or None,
        "events": visit.form.getlist("events"),
        "environments": environments(visit, place),
    }


@routes.get(_TAB)
def notifications_page(visit: Visit, handle: str) -> Response:
    return _tab(visit, context_named(visit, handle))


@routes.post(_TAB)
def add_channel(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        request = ChannelCreate.model_validate(_typed(visit, place) | {"kind": visit.field("kind")})
        secret = channels.create(visit.s, visit.caller, place.workspace.id, request).signing_secret
        return _tab(visit, place, secret=secret) if secret else _done(handle, "saved")
    return _tab(visit, place, problems)


@routes.post(_TAB + "/{id}")
def save_channel(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    typed = _typed(visit, place)
    typed |= {
        "environments": typed["environments"] or ["*"],
        "enabled": bool(visit.field("enabled")),
    }
    with form_errors(visit) as problems:
        channels.update(visit.s, visit.caller, id, ChannelPatch.model_validate(typed))
        return _done(handle, "saved")
    return _tab(visit, place, problems)


@routes.post(_TAB + "/{id}/secret")
def renew_signing_secret(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        made = visit.write(notifications.rotate_secret, visit.s.vault, id, SecretRotation())
        return _tab(visit, place, secret=made.signing_secret)
    return _tab(visit, place, problems)


@routes.post(_TAB + "/{id}/remove")
def delete_channel(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(notifications.remove, id)
        return _done(handle, "removed")
    return _tab(visit, place, problems)


async def _send(
    visit: Visit, handle: str, id: str, use_case: Callable[..., Notification]
) -> Response:
    place = await run_in_threadpool(context_named, visit, handle)
    with form_errors(visit) as problems:
        queued = await run_in_threadpool(visit.write, use_case, visit.s, id)
        sent = await wait_for(
            visit.s.database.pubsub,
            queued.workspace_id,
            "wait=35",
            queued,
            lambda: visit.read(log.get, queued.id),
            lambda seen: not seen.is_pending or seen.attempts > queued.attempts,
        )
        return redirect(f"{place.url}/settings/notifications?sent={sent.id}")
    return await run_in_threadpool(_tab, visit, place, problems)


@routes.post(_TAB + "/{id}/test")
async def try_channel(visit: Visit, handle: str, id: str) -> Response:
    return await _send(visit, handle, id, channels.send_test)


@routes.post(_TAB + "/log/{id}/retry")
async def send_again(visit: Visit, handle: str, id: str) -> Response:
    return await _send(visit, handle, id, channels.retry)
