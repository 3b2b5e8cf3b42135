"""A person's access tokens."""

import re
from datetime import timedelta

from fastapi import Response

from takosumi.base.errors import Invalid
from takosumi.base.ids import now
from takosumi.base.paging import Window
from takosumi.ledger import workspaces
from takosumi.ledger.accounts import scopes, tokens
from takosumi.ledger.workspaces import names
from takosumi.schemas.tokens import TokenCreate
from takosumi.web.dashboard.frame import FormErrors, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router

routes = router()


def _list(visit: Visit, problems: FormErrors | None = None, secret: str | None = None) -> Response:
    found = visit.read(tokens.list_tokens, window(visit, 100))
    return page(
        visit,
        None,
        "tokens",
        problems,
        found=found,
        names=visit.read(names.of, [token.workspace_id for token in found.tokens]),
        workspaces=visit.read(workspaces.list_workspaces, Window()).workspaces,
        scopes=scopes.catalog(visit.s.settings).scopes,
        now=now(),
        secret=secret,
        url=visit.s.public_url,
    )


@routes.get("/account/tokens")
def tokens_page(visit: Visit) -> Response:
    return _list(visit)


def _request(visit: Visit) -> TokenCreate:
    days = visit.field("days")
    if not re.fullmatch(r"[0-9]{1,4}|never", days):
        raise Invalid("Choose when the token stops working.")
    return TokenCreate.model_validate(
        {
            "name": visit.field("name").strip(),
            "scopes": visit.form.getlist("scopes"),
            "workspace_id": visit.field("workspace_id") or None,
            "expires_at": None if days == "never" else now() + timedelta(days=int(days)),
        }
    )


@routes.post("/account/tokens")
def create_token(visit: Visit) -> Response:
    with form_errors(visit) as problems:
        made = visit.write(tokens.create, visit.s.settings, _request(visit))
        return _list(visit, secret=made.token)
    return _list(visit, problems)


@routes.post("/account/tokens/{id}/revoke")
def revoke_token(visit: Visit, id: str) -> Response:
    visit.write(tokens.revoke, id)
    return redirect("/account/tokens?done=revoked")
