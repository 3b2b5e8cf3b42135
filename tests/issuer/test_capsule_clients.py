"""The client that a Capsule's manifest asks for."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.oauth import EVERY_SCOPE, OAuthClient, answer, query_of, refusal, static_client
from tests.support.repository import echo, variable

ENDPOINT = "https://app.example.test"
MANIFEST = ".well-known/takosumi.json"
MODULE = "".join(
    variable(name, type="string", default='""') for name in ("url", "issuer", "client")
)
OFFLINE = "openid offline_access"


def files(scopes=EVERY_SCOPE, *more):
    endpoint = {"kind": "http.endpoint", "deliver": {"variables": {"url": "url"}}}
    oidc = {
        "kind": "identity.oidc",
        "callbackPath": "/callback",
        "scopes": scopes.split(),
        "deliver": {"variables": {"issuerUrl": "issuer", "clientId": "client"}},
    }
    module = {"inputs": [], "requires": [endpoint, oidc, *more] if scopes else []}
    manifest = {"apiVersion": "takosumi.com/v2.2", "kind": "Repository"}
    manifest["install"] = {"modules": {".": module}}
    return {"main.tf": MODULE + echo("var.client"), MANIFEST: json.dumps(manifest)}


def planned(api, code, **rest):
    api.set_policy(repositoryInstallUx={"allowedOidcScopes": EVERY_SCOPE.split()})
    run = api.install(code, endpoint=ENDPOINT, **rest)
    return run, OAuthClient(api.url, run.oidcClient.clientId, run.oidcClient.redirectUri)


def readopt(api, capsule, code, changed):
    code.commit(changed)
    return api.configure(capsule, sourceSnapshotId=api.sync(capsule.sourceId).sourceSnapshotId)


@pytest.mark.slow
def test_a_client_lives_from_its_apply_for_as_long_as_the_applied_manifest_asks(api, repository):
    code = repository(files())
    run, client = planned(api, code)
    assert refusal(client.authorize(api)) == (400, "unauthorized_client")

    capsule = api.capsule(api.apply(run).capsuleId)

    assert api.outputs(capsule).it == client.id
    plain, with_email = client.sign_in(api, OFFLINE), client.sign_in(api, "openid email")

    narrower = readopt(api, capsule, code, files(OFFLINE))
    assert answer(client.user_info(with_email.access_token)), "a plan alone locks nobody out"
    api.apply(narrower)

    assert refusal(client.user_info(with_email.access_token)) == (401, "invalid_token")
    assert refusal(client.authorize(api, scope="openid email")) == (400, "invalid_scope")

    without = readopt(api, capsule, code, files(""))
    plain = answer(client.refresh(plain.refresh_token))
    api.apply(without)

    assert refusal(client.user_info(plain.access_token)) == (401, "invalid_token")
    assert refusal(client.refresh(plain.refresh_token)) == (401, "invalid_client")
    assert refusal(client.authorize(api)) == (400, "unauthorized_client")
    assert len(api.events("capsule.oidc_client_registered")) == 2
    assert len(api.events("capsule.oidc_client_revoked")) == 1


@pytest.fixture
def app(api, repository):
    run, client = planned(api, repository(files()))
    client.capsule = api.capsule(api.apply(run).capsuleId)
    return client


@pytest.mark.slow
def test_a_capsules_app_knows_only_members_by_a_subject_of_its_own(server, api, app, repository):
    home, stranger = api.workspace.id, server.sign_up(session=True).new_workspace()
    needs = {"kind": "interface.consume", "key": "tools", "permissions": ["mcp.invoke"]}
    needs |= {"interface": {"type": "mcp.server", "version": "1"}, "delivery": {"type": "oauth2"}}
    run, needy = planned(api, repository(files("openid", needs)), name="needy")
    api.apply(run)
    unmet = needy.authorize(api)
    assert refusal(unmet) == (503, "temporarily_unavailable")
    assert "'tools'" in unmet.json()["error_description"], "RFC 6749 bars double quotes"

    first, again = app.api(api), app.sign_in(api, workspace_id=home)

    info = answer(app.user_info(first.token))
    assert info.takosumi == {"workspace_id": home, "role": "owner", "capsule_id": app.capsule.id}
    assert app.id_token(again).claims["sub"] == info.sub != api.get("/account/session/me").subject
    assert refusal(app.authorize(stranger)) == (403, "access_denied")
    assert refusal(app.authorize(stranger, scope="openid capsules:write")) == (403, "access_denied")
    stranger.post(f"{stranger.home}/members", {"email": api.email, "role": "admin"})
    assert refusal(app.authorize(api, workspace_id=stranger.workspace.id)) == (403, "access_denied")
    first.refused(403, "GET", stranger.home)

    api.apply(api.plan(app.capsule, sync=False))
    assert first.get(api.home) and len(api.events("capsule.oidc_client_registered")) == 2

    api.apply(api.wait(api.post(f"/capsules/{app.capsule.id}/destroy-plan").run))

    first.refused(401, "GET", api.home)
    assert refusal(app.authorize(api)) == (400, "unauthorized_client")
    run, successor = planned(api, repository(files()))
    api.apply(run)
    assert successor.id_token(successor.sign_in(api)).claims["sub"] != info.sub


@pytest.mark.slow
def test_an_app_that_wants_to_make_changes_must_ask_the_person(api, app, new_page):
    wish = {"scope": "openid capsules:write"}
    asked = app.authorize(api, **wish)
    assert (
        asked.status_code == 200
        and "frame-ancestors 'none'" in asked.headers["content-security-policy"]
    )
    assert app.authorize(api, decision="allow", **wish).status_code == 200
    assert refusal(app.authorize(api, prompt="none", **wish)) == (400, "consent_required")
    assert refusal(app.consent(api, origin=ENDPOINT, **wish)) == (403, "csrf_failed")
    assert refusal(app.consent(api, redirect_uri="https://x.test/", **wish))[0] == 400
    denied = app.consent(api, "deny", **wish)
    assert denied.status_code == 303
    assert query_of(denied) == {"error": "access_denied", "state": "the-state", "iss": api.url}

    page = new_page()
    page.context.add_cookies([{"name": "takosumi_session", "value": api.token, "url": api.url}])
    page.goto(str(asked.url))
    with page.expect_request(f"{app.redirect_uri}?*") as back:  # the browser resolves no names
        page.get_by_role("button", name="Allow").click(no_wait_after=True)

    code = back.value.url.partition("code=")[2].partition("&")[0]
    assert answer(app.exchange(code)).scope == wish["scope"]


@pytest.mark.slow
def test_on_postgresql_one_of_many_uses_wins_and_a_moved_issuer_stops_the_apply(
    new_server, postgres, repository
):
    server = new_server(database_url=postgres.new_database()).start()
    shared = {"PUBLIC_URL": server.url, "STORAGE_URL": (server.data / "blobs").as_uri()}
    server.env |= {f"TAKOSUMI_{name}": value for name, value in shared.items()}
    api, client = server.sign_up(operator=True, session=True).new_workspace(), static_client(server)
    code, tokens = client.code(api), client.sign_in(api, OFFLINE)
    for use in (lambda _: client.exchange(code), lambda _: client.refresh(tokens.refresh_token)):
        with ThreadPoolExecutor(6) as pool:
            answers = sorted(pool.map(use, range(6)), key=lambda each: each.status_code)
        assert [each.status_code for each in answers] == [200, *[400] * 5]
        assert client.user_info(answer(answers[0]).access_token).status_code == 401

    run, app = planned(api, repository(files()))
    server.stop()
    server.start("--no-worker")
    api.start_apply(run)
    assert refusal(app.authorize(api)) == (400, "unauthorized_client"), "asking is not claiming"
    server.stop()
    server.env["TAKOSUMI_PUBLIC_URL"] = f"http://localhost:{server.port}"
    server.start()

    assert api.wait(run).errorCode == "oidc_issuer_changed"
    assert refusal(app.authorize(api)) == (400, "unauthorized_client")
    again = api.plan(api.capsule(run.capsuleId), sync=False)
    assert "Re-adopt" in api.refused(409, "POST", f"/runs/{again.id}/apply").message
