"""What needs attention, the Capsules and the launcher."""

import secrets
from typing import Annotated, Literal

from fastapi import Query, Response

from takosumi.ledger.capsules import freezes
from takosumi.ledger.dependencies import shares
from takosumi.schemas.capsules import CapsuleStatus
from takosumi.web.dashboard.frame import context_named, show
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.views import attention, capsule_search

routes = router()
_OF_EACH_NEED = 3


@routes.get("/")
def front_page(visit: Visit) -> Response:
    handle = visit.read(capsule_search.first_workspace)
    return redirect(f"/w/{handle}" if handle else "/workspaces/new")


@routes.get("/w/{handle}")
def home_page(
    visit: Visit,
    handle: str,
    q: Annotated[str, Query(max_length=200)] = "",
    status: CapsuleStatus | Literal[""] = "",
    environment: str = "",
    after: str = "",
    need: attention.Need | None = None,
) -> Response:
    place, caller = context_named(visit, handle), visit.caller
    id, wanted = place.workspace.id, capsule_search.Search(q.strip(), status, environment, after)
    with visit.s.database.read() as db:
        launchers, has_more_launchers = attention.launchers(db, caller, id)
        environments = capsule_search.environments(db, caller, id)
        piles = attention.needing_attention(db, caller, id, _OF_EACH_NEED, need)
        listing = capsule_search.search(db, caller, id, wanted)
        expiring = attention.expiring_connections(db, caller, id)
        pulls = attention.held_pull_requests(db, caller, id)
        offers = shares.open_offers(db, caller, id)
        frozen = freezes.list_freezes(db, caller, id).freezes
        is_empty = not environments and wanted == capsule_search.Search()
        if is_empty:
            listing = capsule_search.search(
                db, caller, id, capsule_search.Search(status="destroyed")
            )
    return show(
        visit,
        place,
        "home.html",
        is_empty=is_empty,
        piles=piles,
        expiring=expiring,
        pulls=pulls,
        offers=offers,
        freezes=frozen,
        freeze_of=freezes.of,
        opened=need,
        most=attention.MOST,
        launchers=launchers,
        has_more_launchers=has_more_launchers,
        environments=environments,
        wanted=wanted,
        listing=listing,
        key=secrets.token_urlsafe(12),
    )
