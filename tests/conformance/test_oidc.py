"""The issuer, as a registered static client meets it."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.api import Api
from tests.support.oauth import EVERY_SCOPE, answer, query_of, refusal

OFFLINE = "openid offline_access"


def test_discovery_names_the_endpoints_and_the_keys_are_public_ones(client):
    found = answer(client.http.get("/.well-known/openid-configuration"))

    assert found.issuer == client.url
    assert found.authorization_endpoint == f"{client.url}/oauth/authorize"
    assert found.token_endpoint == f"{client.url}/oauth/token"
    assert found.jwks_uri == f"{client.url}/oauth/jwks"
    assert found.response_types_supported == ["code"]
    assert found.grant_types_supported == ["authorization_code", "refresh_token"]
    assert found.scopes_supported == EVERY_SCOPE.split()
    keys = answer(client.http.get(found.jwks_uri))["keys"]
    # Before any Run, also the keys for Runs' tokens: a cloud caches what it finds at first.
    assert {"ES256", "RS256"} <= {key.alg for key in keys}
    assert {key.alg for key in keys} <= {*found.id_token_signing_alg_values_supported}
    assert all(key.kid and "d" not in key for key in keys)


def test_a_person_signs_in_and_the_client_learns_what_its_scopes_allow(api, client):
    back = client.authorize(api, scope="openid email profile", nonce="n-1")
    assert back.status_code == 302 and back.headers["location"].startswith(client.redirect_uri)
    assert query_of(back).state == "the-state"

    response = client.exchange(query_of(back).code)

    tokens, subject = answer(response), api.get("/account/session/me").subject
    assert response.headers["cache-control"] == "no-store"
    assert (tokens.token_type, tokens.expires_in) == ("Bearer", 300)
    assert tokens.access_token.startswith("takat_") and "refresh_token" not in tokens
    claims = client.id_token(tokens).claims
    wanted = {"iss": client.url, "sub": subject, "aud": client.id, "nonce": "n-1"}
    assert wanted.items() <= claims.items() and claims["email"] == api.email
    info = answer(client.user_info(tokens.access_token))
    assert (info.sub, info.aud, info.email, info.scope) == (
        subject,
        client.id,
        api.email,
        tokens.scope,
    )
    assert info.name and "takosumi" not in claims and "workspace_memberships" not in info

    plain = client.sign_in(api, scope=None)
    assert answer(client.user_info(plain.access_token)) == {
        "sub": subject,
        "aud": client.id,
        "scope": "openid",
    }


def test_without_a_session_the_person_is_sent_to_sign_in_and_a_token_is_no_session(api, client):
    for person in (None, api.with_token(), client.api(api)):
        response = client.authorize(person)
        assert response.status_code == 302
        assert urlsplit(response.headers["location"]).path == "/sign-in"
        back = urlsplit(query_of(response)["return"])
        assert (back.path, dict(parse_qsl(back.query))) == ("/oauth/authorize", client.parameters())


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"client_id": "nobody"}, "unauthorized_client"),
        ({"client_id": None}, "invalid_request"),
        ({"redirect_uri": "https://elsewhere.example.test/"}, "invalid_request"),
        ({"redirect_uri": None}, "invalid_request"),
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"scope": "openid admin"}, "invalid_scope"),
        ({"workspace_id": ["ws_1", "ws_1"]}, "invalid_request"),
        ({"workspace_id": ""}, "invalid_request"),
        ({"workspace_id": " "}, "invalid_request"),
        ({"workspace_id": "ws_1\n"}, "invalid_request"),
        ({"workspace_id": "ws_\x00"}, "invalid_request"),
        ({"workspace_id": "w" * 257}, "invalid_request"),
        ({"headers": {"Sec-Fetch-Dest": "iframe"}}, "invalid_request"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_request_is_refused_on_the_spot_signed_in_or_not(deployed, client, changes, error):
    for person in (deployed[0], None):
        assert refusal(client.authorize(person, **changes)) == (400, error)


def test_a_workspace_that_is_not_the_persons_cannot_be_chosen(api, deployed, client):
    for id in (deployed[0].workspace.id, "ws_0000000000000000"):
        assert refusal(client.authorize(api, workspace_id=id)) == (403, "access_denied")


def test_a_token_is_bound_to_the_chosen_workspace_and_tells_the_current_role(api, join, client):
    person, chosen = join(api, "admin"), api.workspace.id
    other = person.new_workspace().workspace.id

    app = client.api(person, f"{OFFLINE} capsules:write", workspace_id=chosen)

    assert client.id_token(app.tokens).claims["takosumi"] == {
        "workspace_id": chosen,
        "role": "admin",
    }
    assert [workspace.id for workspace in app.get("/workspaces").workspaces] == [chosen]
    app.refused(403, "GET", f"/workspaces/{other}")
    app.refused(403, "POST", "/workspaces", {"handle": "never", "type": "organization"})

    api.call("PATCH", f"{api.home}/members/{person.member.accountId}", {"roles": ["viewer"]})

    info, now = answer(client.user_info(app.token)), {"workspace_id": chosen, "role": "viewer"}
    assert (info.takosumi, info.workspace_memberships) == (now, [chosen])
    refreshed = answer(client.refresh(app.tokens.refresh_token))
    assert client.id_token(refreshed).claims["takosumi"] == now
    app.refused(403, "PATCH", api.home, {"displayName": "Mine"})


def test_leaving_the_workspace_ends_everything_and_coming_back_revives_nothing(api, join, client):
    person, chosen = join(api, "member"), {"workspace_id": api.workspace.id}
    app, other = (client.api(person, f"{OFFLINE} capsules:read", **chosen) for _ in range(2))
    code = client.code(person, **chosen)

    api.call("DELETE", f"{api.home}/members/{person.member.accountId}")

    app.refused(401, "GET", api.home)
    assert refusal(client.user_info(app.token)) == (401, "invalid_token")
    assert refusal(client.refresh(other.tokens.refresh_token)) == (400, "invalid_grant")
    assert refusal(client.exchange(code)) == (400, "invalid_grant")
    assert refusal(client.authorize(person, **chosen)) == (403, "access_denied")

    api.post(f"{api.home}/members", {"email": person.email, "role": "member"})
    assert refusal(client.refresh(app.tokens.refresh_token)) == (400, "invalid_grant")
    assert refusal(client.user_info(other.token)) == (401, "invalid_token")


def test_a_code_works_once_and_its_reuse_revokes_what_it_gave(api, client):
    code = client.code(api, scope=OFFLINE)
    assert refusal(client.exchange(code, code_verifier="x" * 43)) == (400, "invalid_grant")
    assert refusal(client.exchange(code, redirect_uri="https://x.test/")) == (400, "invalid_grant")
    tokens = answer(client.exchange(code))

    assert refusal(client.exchange(code)) == (400, "invalid_grant")

    assert refusal(client.user_info(tokens.access_token)) == (401, "invalid_token")
    assert refusal(client.refresh(tokens.refresh_token)) == (400, "invalid_grant")


def test_the_token_endpoint_wants_the_clients_secret_and_a_known_grant(api, client):
    code = client.code(api)
    for wrong in ({"client_secret": "wrong"}, {"client_secret": None}, {"client_id": "nobody"}):
        assert refusal(client.exchange(code, **wrong)) == (401, "invalid_client")
    assert refusal(client.post("token", grant_type="magic")) == (400, "unsupported_grant_type")

    form = {"code": code, "redirect_uri": client.redirect_uri, "code_verifier": client.verifier}
    form["grant_type"] = "authorization_code"
    assert answer(client.http.post("/oauth/token", data=form, auth=(client.id, client.secret)))


def test_a_refresh_token_rotates_and_a_replay_ends_the_chain(api, client):
    first = client.sign_in(api, OFFLINE)
    second = answer(client.refresh(first.refresh_token))
    assert second.refresh_token.startswith("takrt_") and second.refresh_token != first.refresh_token
    assert answer(client.user_info(second.access_token))

    assert refusal(client.refresh(first.refresh_token)) == (400, "invalid_grant")

    assert refusal(client.refresh(second.refresh_token)) == (400, "invalid_grant")
    assert refusal(client.user_info(second.access_token)) == (401, "invalid_token")


def test_introspection_tells_the_kinds_apart_and_revocation_ends_them(api, client):
    tokens, pat = client.sign_in(api, OFFLINE), api.with_token(["read"])
    uses = {
        tokens.access_token: "oauth_access",
        tokens.refresh_token: "refresh_token",
        pat.token: "personal_access",
    }
    for secret, use in uses.items():
        found = client.introspect(secret)
        assert (found.active, found.token_use, found.sub) == (True, use, pat.record.subject)
    assert answer(client.user_info(pat.token)) == {"sub": pat.record.subject, "scope": "read"}
    for secret in (api.token, "nonsense"):
        assert client.introspect(secret) == {"active": False}
    for secret in (api.token, tokens.refresh_token, tokens.id_token):
        assert refusal(client.user_info(secret)) == (401, "invalid_token")
    unproven = client.post("introspect", token=pat.token, client_secret=None)
    assert refusal(unproven) == (401, "invalid_client")

    def revoke(secret):
        response = client.post("revoke", token=secret)
        assert (response.status_code, response.content) == (200, b"")
        return client.introspect(secret).active

    assert not revoke("nonsense") and not revoke(tokens.access_token)
    assert revoke(pat.token), "an app cannot end what is not its own"
    later = answer(client.refresh(tokens.refresh_token))
    assert not revoke(later.refresh_token) and not client.introspect(later.access_token).active


def test_capsule_scopes_open_the_control_routes(api, client):
    none, reads, writes = (
        client.api(api, f"{OFFLINE} {scope}") for scope in ("", "capsules:read", "capsules:write")
    )
    change = {"displayName": "Renamed"}

    assert none.refused(403, "GET", api.home).code == "insufficient_scope"
    assert reads.get(api.home) == writes.get(api.home) == api.get(api.home)
    assert reads.refused(403, "PATCH", api.home, change).code == "insufficient_scope"
    assert writes.call("PATCH", api.home, change).workspace.displayName == "Renamed"
    for other in (writes.tokens.refresh_token, writes.tokens.id_token, "taksrv_" + "a" * 43):
        Api(api.url, other).refused(401, "GET", api.home)


def test_an_apps_token_reaches_neither_raw_state_nor_personal_tokens(deployed, client):
    owner, capsule = deployed
    app, state = client.api(owner, "openid capsules:write"), owner.state(capsule.id)

    app.refused(403, "GET", f"/state-versions/{capsule.currentStateVersionId}/state")
    app.refused(403, "POST", f"{owner.home}/state-imports", state)
    app.refused(401, "POST", "/account/tokens", {"name": "t", "scopes": ["read"]})
    app.refused(401, "GET", "/account/tokens")
    assert app.refused(401, "GET", "/account/tokens/current").code == "invalid_token"
