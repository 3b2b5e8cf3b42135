"""Working on many Capsules at once, and freezes."""

from datetime import UTC, datetime

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from takosumi.base.errors import Conflict, Invalid
from takosumi.ledger.capsules import freezes, selecting
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.freezes import FreezeRequest
from takosumi.schemas.groups import DriftCheckRequest, UpdateRequest
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import Selection
from takosumi.schemas.sources import SyncRequest
from takosumi.web.dashboard import fetching
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page
from takosumi.web.pages.rendering import redirect, translate
from takosumi.web.pages.routing import LargePage, Visit, router
from takosumi.workflows.capsules import many
from takosumi.workflows.dashboard.views import capsule_search
from takosumi.workflows.run_requests import groups
from takosumi.workflows.updates import sync

routes = router(LargePage)
_UPDATES = {"plan": {"include_current": True}, "update": {}, "upgrade": {"upgrade_providers": True}}


def _asked(visit: Visit) -> Selection:
    query = visit.request.query_params
    environment = query.get("environment")
    return Selection(
        capsules=query.get("pattern", "").replace(",", " ").split() or None,
        environments=[environment] if environment else None,
    )


def _seen(visit: Visit) -> Selection:
    """The Capsules that the page listed, and not those that would match by now."""
    if not (ids := visit.field("capsules").split()):
        raise Invalid("The address or form is incomplete. Go back and try again.")
    return Selection(capsules=ids)


def _page(
    visit: Visit,
    place: WorkspaceContext,
    problems: FormErrors | None = None,
    group_id: str | None = None,
) -> Response:
    id, found = place.workspace.id, list[CapsuleRow]()
    with form_errors(visit) as unmatched:
        if visit.request.query_params:  # or a pattern that was only typed would mean all of them
            found = visit.read(selecting.read, id, _asked(visit))
    return page(
        visit,
        place,
        "many",
        problems,
        found=found,
        unmatched=bool(unmatched),
        freeze_of=freezes.of,
        freezes=visit.read(freezes.list_freezes, id).freezes,
        environments=visit.read(capsule_search.environments, id),
        group_id=group_id,
    )


@routes.get("/w/{handle}/capsules")
def many_page(visit: Visit, handle: str) -> Response:
    return _page(visit, context_named(visit, handle))


def _begin_fetching(visit: Visit, place: WorkspaceContext) -> list[Run]:
    found = visit.read(selecting.read, place.workspace.id, _seen(visit))
    lanes = {(row.source_id, row.lane_ref, row.lane_path): row for row in found}
    return [
        visit.write(
            sync.request_sync,
            visit.s,
            row.source_id,
            SyncRequest(capsule_id=row.id, intent="manual_plan"),
        )
        for row in lanes.values()
    ]


@routes.post("/w/{handle}/capsules/plan")
async def plan_many(visit: Visit, handle: str) -> Response:
    place = await run_in_threadpool(context_named, visit, handle)
    with form_errors(visit) as problems:
        for begun in await run_in_threadpool(_begin_fetching, visit, place):
            await fetching.snapshot_of(visit, begun)
        request = UpdateRequest(**dict(_seen(visit)) | _UPDATES.get(visit.field("what"), {}))
        made = await run_in_threadpool(
            visit.write, groups.plan_update, visit.s, place.workspace.id, request
        )
        return redirect(f"/run-groups/{made.run_group.id}")
    return await run_in_threadpool(_page, visit, place, problems)


@routes.post("/w/{handle}/capsules/drift-check")
def check_many(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        request = DriftCheckRequest(**dict(_seen(visit)))
        made = visit.write(groups.check_drift, visit.s, place.workspace.id, request)
        return redirect(f"/run-groups/{made.run_group.id}")
    return _page(visit, place, problems)


def _back(visit: Visit, place: WorkspaceContext) -> Response:
    return redirect(f"{place.url}/capsules?{visit.request.url.query}")


@routes.post("/w/{handle}/capsules/auto-update")
def switch_many(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        is_on = visit.field("to") == "on"
        visit.write(many.set_auto_update, visit.s, place.workspace.id, _seen(visit), is_on)
        return _back(visit, place)
    return _page(visit, place, problems)


@routes.post("/w/{handle}/capsules/variable")
def configure_many(visit: Visit, handle: str) -> Response:
    place, group_id = context_named(visit, handle), None
    with form_errors(visit) as problems:
        given = visit.field("variable").strip(), visit.field("value")
        group_id, left = many.set_variable(
            visit.s, visit.caller, place.workspace.id, _seen(visit), *given
        )
        if not left:
            return redirect(f"/run-groups/{group_id}")
        raise Conflict(" ".join([translate(visit.request, "These were not changed:"), *left]))
    return _page(visit, place, problems, group_id)


def _until(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC) if text else None
    except ValueError:
        raise Invalid("The end of a freeze must lie in the future.") from None


@routes.post("/w/{handle}/capsules/freeze")
def freeze(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        until, reason = _until(visit.field("until")), visit.field("reason").strip()
        request = FreezeRequest(**dict(_asked(visit)), reason=reason, until=until)
        visit.write(freezes.freeze, place.workspace.id, request)
        return _back(visit, place)
    return _page(visit, place, problems)


@routes.post("/w/{handle}/capsules/unfreeze")
def unfreeze(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        if id := visit.field("freeze"):
            visit.write(freezes.lift, id)
        else:
            visit.write(freezes.unfreeze, place.workspace.id, _seen(visit))
        return _back(visit, place)
    return _page(visit, place, problems)
