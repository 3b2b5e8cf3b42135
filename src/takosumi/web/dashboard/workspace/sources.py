"""Sources: syncing, the webhook and settings."""

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger import access, connections, sources
from takosumi.ledger.access import Action
from takosumi.ledger.tables.sources import SourceRow
from takosumi.schemas.pull_requests import PullRequestNumber, PullRequestSetup
from takosumi.schemas.sources import HookSecretRequest, SourcePatch, SyncRequest
from takosumi.web.dashboard.frame import FormErrors, context_named, context_of, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.views import source_overview
from takosumi.workflows.pull_requests import links, requests
from takosumi.workflows.updates import sync

routes = router()


@routes.get("/w/{handle}/sources")
def sources_page(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    found, cursor = visit.read(source_overview.of_workspace, place.workspace.id, window(visit, 30))
    return page(visit, place, "sources", overviews=found, next_cursor=cursor)


def _source(
    visit: Visit, id: str, problems: FormErrors | None = None, secret: str | None = None
) -> Response:
    found = visit.read(source_overview.get, id)
    place = context_of(visit, found.source.workspace_id)
    snapshots, cursor = visit.read(source_overview.history, id, window(visit, 5))
    held = visit.read(connections.list_connections, place.workspace.id, Window(500)).connections
    return page(
        visit,
        place,
        "source",
        problems,
        overview=found,
        source=found.source,
        snapshots=snapshots,
        next_cursor=cursor,
        capsules=visit.read(source_overview.some_capsules, id),
        credentials={item.id: item.display_name or item.id for item in held if item.kind},
        hook_url=f"{visit.s.public_url}/hooks/sources/{found.source.id}",
        secret=secret,
        forge_link=visit.read(links.get, id),
        tokens=[(c.id, c.display_name or c.id) for c in held if c.kind == "source_git_https_token"],
    )


@routes.get("/sources/{id}")
def source_page(visit: Visit, id: str) -> Response:
    return _source(visit, id)


@routes.post("/sources/{id}/sync")
def sync_now(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        # With this intent no auto-update starts, so the button applies nothing.
        visit.write(sync.request_sync, visit.s, id, SyncRequest(intent="manual_plan"))
        return redirect(f"/sources/{id}")
    return _source(visit, id, problems)


@routes.post("/sources/{id}/auto-sync")
def switch_auto_sync(visit: Visit, id: str) -> Response:
    visit.write(sources.update, id, SourcePatch(auto_sync=visit.field("to") == "on"))
    return redirect(f"/sources/{id}#auto-sync")


@routes.post("/sources/{id}/hook-secret")
def new_hook_secret(visit: Visit, id: str) -> Response:
    made = visit.write(sources.rotate_hook_secret, visit.s.vault, id)
    return _source(visit, id, secret=made.hook_secret)


@routes.post("/sources/{id}/signing-token")
def take_signing_token(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        visit.read(access.load, Action.WRITE, SourceRow, id)
        given = HookSecretRequest.model_validate({"signingToken": visit.field("signingToken")})
        visit.write(sources.rotate_hook_secret, visit.s.vault, id, given.signing_token)
        return redirect(f"/sources/{id}?done=saved")
    return _source(visit, id, problems)


@routes.post("/sources/{id}/pull-request-settings")
def set_up_pull_requests(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        visit.read(access.load, Action.WRITE, SourceRow, id)
        names = ("forge", "connectionId", "apiUrl", "repository")
        given: dict[str, object] = {n: visit.field(n).strip() or None for n in names}
        given["details"] = bool(visit.field("details"))
        given["trustedBots"] = visit.field("trustedBots").replace(",", " ").split()
        setup = PullRequestSetup.model_validate(given)
        links.turn_on(visit.s, visit.caller, id, setup)
        return redirect(f"/sources/{id}?done=saved#pull-requests")
    return _source(visit, id, problems)


@routes.post("/sources/{id}/pull-request-settings/off")
def turn_off_pull_requests(visit: Visit, id: str) -> Response:
    visit.write(links.turn_off, id)
    return redirect(f"/sources/{id}#pull-requests")


@routes.post("/sources/{id}/pull-requests")
def plan_pull_request(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        visit.read(access.load, Action.WRITE, SourceRow, id)
        asked = PullRequestNumber.model_validate({"number": visit.field("number")}, strict=False)
        pull = visit.write(requests.plan, visit.s, id, asked.number)
        return redirect(f"/pull-requests/{pull.id}")
    return _source(visit, id, problems)


@routes.post("/sources/{id}/settings")
def save_source(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        before = visit.read(sources.get, id).model_dump(by_alias=True)
        body: dict[str, str | None] = {
            name: visit.field(name).strip() for name in ("name", "defaultRef", "defaultPath")
        }
        body["defaultRef"] = body["defaultRef"] or "HEAD"
        body["authConnectionId"] = visit.field("authConnectionId") or None
        body["status"] = "disabled" if visit.field("disabled") else "active"
        changes = {name: value for name, value in body.items() if value != before[name]}
        visit.write(sources.update, id, SourcePatch.model_validate(changes))
        return redirect(f"/sources/{id}?done=saved")
    return _source(visit, id, problems)


@routes.post("/sources/{id}/remove")
def remove_source(visit: Visit, id: str) -> Response:
    place = context_of(visit, visit.read(sources.get, id).workspace_id)
    with form_errors(visit) as problems:
        visit.write(sources.remove, id)
        return redirect(f"{place.url}/sources")
    return _source(visit, id, problems)
