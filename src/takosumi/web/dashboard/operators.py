"""For operators: every account, and the audit trail that belongs to no Workspace."""

from fastapi import Response

from takosumi.ledger import access
from takosumi.schemas.activity import AccountEventPage
from takosumi.web import exports
from takosumi.web.dashboard.frame import FormErrors, form_errors
from takosumi.web.dashboard.workspace.activity import typed_filter
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.people import offboarding

routes = router()


def _list(visit: Visit, problems: FormErrors | None = None) -> Response:
    text = visit.request.query_params.get("q", "")
    found = visit.read(offboarding.list_accounts, window(visit), text)
    return page(
        visit, None, "accounts", problems, found=found, ownerless=visit.read(offboarding.ownerless)
    )


@routes.get("/admin/accounts")
def accounts_page(visit: Visit) -> Response:
    return _list(visit)


@routes.post("/admin/accounts/{id}/disable")
def disable_account(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        visit.write(offboarding.disable, id)
        return redirect("/admin/accounts?done=disabled")
    return _list(visit, problems)


@routes.post("/admin/accounts/{id}/enable")
def enable_account(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        visit.write(offboarding.enable, id)
        return redirect("/admin/accounts?done=enabled")
    return _list(visit, problems)


@routes.post("/admin/owners")
def name_owner(visit: Visit) -> Response:
    with form_errors(visit) as problems:
        visit.write(offboarding.name_owner, visit.field("handle"), visit.field("email").strip())
        return redirect("/admin/accounts?done=owned")
    return _list(visit, problems)


@routes.get("/admin/activity")
def account_activity_page(visit: Visit) -> Response:
    access.require_operator(visit.caller, "read")
    found = AccountEventPage(events=[])
    with form_errors(visit) as problems:
        found = visit.read(offboarding.list_events, window(visit), typed_filter(visit))
    return page(visit, None, "account_activity", problems, found=found)


@routes.get("/admin/activity/export")
def export_account_activity(visit: Visit) -> Response:
    wanted = typed_filter(visit)
    return exports.as_lines(lambda part: visit.read(offboarding.list_events, part, wanted))
