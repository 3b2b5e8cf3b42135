"""The OIDC issuer's routes. Authlib is slow to import, so each loads it when it is first called."""

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from takosumi.base.errors import Refusal
from takosumi.ledger.oidc.clients import SCOPES
from takosumi.web import routing, throttle
from takosumi.web.cookies import check_origin
from takosumi.web.errors import NO_STORE
from takosumi.web.oauth import apps_page, consent, device_page
from takosumi.web.oauth.protocol import Form, IssuerRoute, OpenRoute, Query, send
from takosumi.web.oauth.refusal_page import VisitedRoute
from takosumi.web.routing import services_of
from takosumi.workflows.issuer.messages import Endpoint, Message

# A service checks a token for each call that it gets, all from one address.
_LIMIT = throttle.limit("issuer", 4 * throttle.READS)
routes = APIRouter(route_class=IssuerRoute, include_in_schema=False, dependencies=[_LIMIT])
open_routes = APIRouter(route_class=OpenRoute, include_in_schema=False, dependencies=[_LIMIT])
visited = APIRouter(route_class=VisitedRoute, include_in_schema=False, dependencies=[_LIMIT])
_WITH_SECRET = ["client_secret_basic", "client_secret_post"]


@open_routes.get("/.well-known/openid-configuration")
@open_routes.get("/.well-known/oauth-authorization-server")
async def configuration(request: Request) -> dict[str, Any]:
    url = services_of(request).public_url
    return {
        "issuer": url,
        "authorization_endpoint": f"{url}/oauth/authorize",
        "token_endpoint": f"{url}/oauth/token",
        "jwks_uri": f"{url}/oauth/jwks",
        "userinfo_endpoint": f"{url}/oauth/userinfo",
        "revocation_endpoint": f"{url}/oauth/revoke",
        "introspection_endpoint": f"{url}/oauth/introspect",
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "subject_types_supported": ["pairwise"],
        "id_token_signing_alg_values_supported": ["ES256", "RS256"],  # people's, and Runs'
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": [*_WITH_SECRET, "none"],
        "revocation_endpoint_auth_methods_supported": [*_WITH_SECRET, "none"],
        "introspection_endpoint_auth_methods_supported": _WITH_SECRET,
        "scopes_supported": SCOPES,
        "claims_supported": [
            *("iss", "sub", "aud", "iat", "exp", "auth_time"),
            *("email", "email_verified", "name", "takosumi"),
        ],
        "authorization_response_iss_parameter_supported": True,
        "request_uri_parameter_supported": False,
    }


@open_routes.get("/oauth/jwks")
def jwks(request: Request) -> Response:
    from takosumi.workflows.issuer import endpoints

    published = endpoints.jwks(services_of(request))
    return JSONResponse({"keys": published}, headers={"Cache-Control": "max-age=300"})


@visited.get("/oauth/authorize")
def authorize(request: Request, message: Query) -> Response:
    from takosumi.workflows.issuer import endpoints

    if request.headers.get("sec-fetch-dest", "document") != "document":
        raise Refusal("Open this address as a page, not in a frame or from a script.")
    answer = endpoints.authorize(services_of(request), message, routing.presented_secret(request))
    return consent.respond(request, answer)


@visited.post("/oauth/authorize")
async def authorize_by_form(message: Form) -> Response:
    """Another site's form brings no session cookie, and the GET that follows it does."""
    return RedirectResponse(f"/oauth/authorize?{urlencode(message.parameters)}", 303, NO_STORE)


@visited.post("/oauth/consent")
def answer_consent(request: Request, message: Form) -> Response:
    """The form repeats the request, and all of it is checked again."""
    from takosumi.workflows.issuer import endpoints

    check_origin(request)
    allowed = message.parameters.pop("decision", None) == "allow"
    answer = endpoints.authorize(
        services_of(request), message, request.cookies.get(routing.COOKIE), allowed
    )
    return consent.respond(request, answer)


def _endpoint(request: Request, name: Endpoint, message: Message) -> Response:
    from takosumi.workflows.issuer import endpoints

    return send(endpoints.handle(services_of(request), name, message))


@open_routes.post("/oauth/token")
def token(request: Request, message: Form) -> Response:
    return _endpoint(request, "token", message)


@open_routes.post("/oauth/revoke")
def revoke(request: Request, message: Form) -> Response:
    return _endpoint(request, "revocation", message)


@routes.post("/oauth/introspect")
def introspect(request: Request, message: Form) -> Response:
    return _endpoint(request, "introspection", message)


@routes.post("/oauth/device_authorization", dependencies=[throttle.limit("device")])
def device_authorization(request: Request, message: Form) -> Response:
    return _endpoint(request, "device_authorization", message)


@open_routes.api_route("/oauth/userinfo", methods=["GET", "POST"])
def user_info(request: Request) -> Response:
    from takosumi.workflows.issuer import introspection

    claims = introspection.user_info(services_of(request), routing.bearer(request) or "")
    return JSONResponse(claims, headers=NO_STORE)


@open_routes.options("/oauth/userinfo")
@open_routes.options("/oauth/token")
@open_routes.options("/oauth/revoke")
async def preflight() -> Response:
    return Response(None, 204, {"Access-Control-Allow-Headers": "Authorization, Content-Type"})


def install(app: FastAPI) -> None:
    for router in (routes, visited, open_routes, device_page.routes, apps_page.routes):
        app.include_router(router)
