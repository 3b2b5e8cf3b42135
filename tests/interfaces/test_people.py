"""One person, through several apps."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from takosumi.client import InvalidToken, Unreachable, verify_interface_token
from tests.support.interfaces import Declared, address, literal, spec
from tests.support.manifests import CONSUME, OIDC, delivers, manifest
from tests.support.oauth import OAuthClient, static_client
from tests.support.repository import echo, variable

ASK = {"permission": "mcp.invoke"}


@pytest.fixture
def api(server):
    return server.sign_up(operator=True, session=True).new_workspace()


@pytest.fixture
def new_app(server, api, repository):
    module = variable("issuer", type="string") + variable("client_id", type="string") + echo()
    requires = [delivers("http.endpoint", {}), OIDC, CONSUME]
    code = repository({"main.tf": module} | manifest({"inputs": [], "requires": requires}))

    def install(name):
        run = api.apply(api.install(code, name=name, endpoint=address()))
        client = OAuthClient(server.url, run.oidcClient.clientId, run.oidcClient.redirectUri)
        client.capsule_id = run.capsuleId
        return client

    return install


def offer(api, capsule=None):
    offered = Declared.new(api, spec(literal(uri := address())), capsule)
    offered.uri = uri
    offered.vouch()
    return offered


def reaches(offered, *apps):
    return [app.request("POST", f"{offered.route}/token", ASK).is_success for app in apps]


def verify(server, offered, app):
    token = app.post(f"{offered.route}/token", ASK).access_token
    return verify_interface_token(server.url, token, resource=offered.uri, **ASK)


@pytest.mark.slow
def test_revoking_and_granting_mean_the_person_in_every_app(server, api, cli, new_app):
    tools, ada = offer(api), server.member(api, "viewer", session=True)
    chat, mail = new_app("chat"), new_app("mail")
    in_chat, bystander = chat.api(ada), chat.api(api)
    seen = verify(server, tools, in_chat)
    assert (seen.role, seen.capsule_id) == ("viewer", chat.capsule_id)
    assert seen.person_id != verify(server, tools, bystander).person_id
    assert f"{ada.email}  chat@production" in cli("interface", "show", tools.id).out
    assert (
        "through chat@production"
        in httpx2.get(
            server.url + tools.route, cookies={"takosumi_session": api.token}, trust_env=False
        ).text
    )
    assert "holder" not in in_chat.get(f"{tools.route}/bindings", **ASK).bindings[0]

    cli("interface", "revoke", tools.id, ada.email)

    in_mail = mail.api(ada)
    assert reaches(tools, in_chat, in_mail, chat.api(ada), bystander) == [False] * 3 + [True]

    assert "it needs mcp.invoke" in cli("interface", "bind", tools.id, ada.email, "other").err
    assert reaches(tools, in_chat, mail.api(ada)) == [False, False]
    cli("interface", "revoke", tools.id, ada.email)
    cli("interface", "bind", tools.id, ada.email, "mcp.invoke")

    assert verify(server, tools, in_chat) == seen
    through_mail = verify(server, tools, in_mail)
    assert (through_mail.person_id, through_mail.capsule_name) == (
        seen.person_id,
        "mail@production",
    )

    cli("interface", "revoke", tools.id, ada.email, "--through", "chat")
    assert reaches(tools, chat.api(ada), in_mail) == [False, True]

    # Whichever comes first, a sign-in does not outlast the revocation.
    for person in [server.member(api, "viewer", session=True) for _ in range(3)]:
        with ThreadPoolExecutor() as pool:
            signing_in = [pool.submit(app.api, person) for app in (chat, mail)]
            api.post(f"{tools.route}/revocations", {"accountId": person.member.accountId})
        assert reaches(tools, *(app.result() for app in signing_in)) == [False, False]
    api.refused(404, "POST", f"{tools.route}/revocations", {"accountId": "tsub_stranger"})


def test_each_offering_app_has_its_own_id_for_a_person(server, api, repository):
    app = static_client(server).api(api, workspace_id=api.workspace.id)
    capsule = api.deploy(repository(echo()))
    offers = [offer(api, capsule), offer(api, capsule), offer(api), offer(api)]
    for offered in offers:
        offered.bind(api.workspace.ownerUserId, delivery="oauth2")

    ids = [verify(server, offered, app).person_id for offered in offers]

    assert ids[0] == ids[1] and len({*ids, api.workspace.ownerUserId}) == 4
    assert verify(server, offers[0], app).capsule_id is None


def test_only_a_live_token_for_this_app_and_permission_is_verified(server, api):
    app, tools = static_client(server).api(api, workspace_id=api.workspace.id), offer(api)
    binding = tools.bind(api.workspace.ownerUserId, delivery="oauth2")
    token = app.post(f"{tools.route}/token", ASK).access_token

    def refused(token, **changes):
        with pytest.raises(InvalidToken):
            verify_interface_token(server.url, token, **ASK | {"resource": tools.uri} | changes)

    refused(token, resource=address())
    refused(token, permission="mcp")
    for other in (app.token, api.token, api.with_token().token, "", " ", "é", "a\nb"):
        refused(other)
    with pytest.raises(Unreachable):
        verify_interface_token("http://127.0.0.1:1", token, resource=tools.uri, **ASK)
    assert verify_interface_token(server.url, token, resource=tools.uri, **ASK).role == "owner"
    tools.revoke(binding)
    refused(token)
