from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Path, Request, Response

from takosumi.ledger.accounts import identities, passkeys, sessions
from takosumi.schemas.people import (
    AuthProvider,
    AuthProviderList,
    IdentityList,
    PasskeyAnswer,
    PasskeyCreate,
    PasskeyEnvelope,
    PasskeyList,
    PasskeyOptions,
    SessionList,
)
from takosumi.web import bodies, cookies, routing, throttle
from takosumi.web.errors import NO_STORE
from takosumi.web.routing import Call, router, services_of
from takosumi.workflows.people import sign_in


class _SignInRoute(routing.PublicRoute):
    """Open to strangers, but only from our own pages: no other site may sign a browser in."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(plain: Request) -> Response:
            request = bodies.JsonRequest(plain.scope, plain.receive)
            throttle.check(request, "sign-in")
            cookies.check_origin(request)
            await request.load()
            return await handle(request)

        return guarded


public_routes = router("discovery", routing.PublicRoute)
signing_in = router("discovery", _SignInRoute)
session_routes = router("account", routing.SessionRoute)
routes = router("account")
ROUTERS = public_routes, signing_in, session_routes, routes


@public_routes.get("/auth/providers", dependencies=[throttle.limit("discovery", throttle.READS)])
async def list_auth_providers(request: Request) -> AuthProviderList:
    """The ways to sign in to this server."""
    s = services_of(request)
    upstream = [
        AuthProvider(id=id, enabled=True, label=provider.label, protocol="oidc")
        for id, provider in s.settings.upstream_providers.items()
    ]
    enabled = passkeys.supported_at(s.public_url)
    passkey = AuthProvider(id="passkey", enabled=enabled, label="Passkey", protocol="webauthn")
    return AuthProviderList(providers=[*upstream, passkey])


@signing_in.post("/auth/passkeys/authenticate/options")
def passkey_sign_in_options(request: Request) -> PasskeyOptions:
    """The challenge for signing in with a passkey."""
    return PasskeyOptions(public_key=sign_in.passkey_options(services_of(request)))


@signing_in.post("/auth/passkeys/authenticate/complete", status_code=204)
def sign_in_with_passkey(request: Request, body: PasskeyAnswer) -> Response:
    """Sets the session cookie."""
    secret = sign_in.with_passkey(
        services_of(request), body.credential, cookies.browser_of(request)
    )
    return cookies.with_session(request, Response(status_code=204, headers=NO_STORE), secret)


@session_routes.post("/auth/passkeys/register/options")
def passkey_registration_options(call: Call) -> PasskeyOptions:
    """The challenge for adding a passkey to your account."""
    return PasskeyOptions(public_key=call.write(passkeys.registration_options, call.s.public_url))


@session_routes.post("/auth/passkeys/register/complete", status_code=201)
def register_passkey(call: Call, request: Request, body: PasskeyCreate) -> PasskeyEnvelope:
    """Adds the passkey that answers the registration's challenge."""
    device = sessions.describe_device(request.headers.get("user-agent", ""))
    name = body.name or device or "Passkey"
    passkey = call.write(passkeys.register, call.s.public_url, body.credential, name)
    return PasskeyEnvelope(passkey=passkey)


@session_routes.get("/account/passkeys")
def list_passkeys(call: Call) -> PasskeyList:
    """The passkeys that sign you in."""
    return PasskeyList(passkeys=call.read(passkeys.list_passkeys))


@session_routes.delete("/account/passkeys/{passkeyId}", status_code=204)
def remove_passkey(call: Call, id: Annotated[str, Path(alias="passkeyId")]) -> None:
    """The passkey no longer signs you in."""
    call.write(passkeys.remove, id)


@session_routes.get("/account/identities")
def list_identities(call: Call) -> IdentityList:
    """Your accounts at upstream providers that sign you in here."""
    return IdentityList(identities=call.read(identities.list_identities))


@session_routes.delete("/account/identities/{identityId}", status_code=204)
def unlink_identity(call: Call, id: Annotated[str, Path(alias="identityId")]) -> None:
    """That account at its provider no longer signs you in."""
    call.write(identities.unlink, id)


@routes.get("/account/sessions")
def list_sessions(call: Call) -> SessionList:
    """Where you are signed in."""
    return SessionList(sessions=call.read(sessions.list_sessions, call.secret))


@routes.delete("/account/sessions/{sessionId}", status_code=204)
def end_session_by_id(call: Call, id: Annotated[str, Path(alias="sessionId")]) -> None:
    """Signs one of your sessions out."""
    call.write(sessions.end, id)
