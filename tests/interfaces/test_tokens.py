import pytest

from tests.support.api import Api
from tests.support.interfaces import Declared, address, declaration, literal, reason, spec
from tests.support.oauth import static_client

ASK = {"permission": "mcp.invoke"}


class Scene:
    """A member's app, and an Interface that it may call."""

    def __init__(self, server, api):
        self.api, self.client, self.uri = api, static_client(server), address()
        self.person = server.sign_up(session=True)
        self.me = api.post(f"{api.home}/members", {"email": self.person.email}).member.accountId
        self.app = self.client.api(self.person, workspace_id=api.workspace.id)
        self.offered = Declared.new(api, spec(literal(f"{self.uri}?a=1")))
        self.binding = self.offered.bind(self.me, delivery="oauth2")
        self.route = f"{self.offered.route}/token"

    def is_live(self, token):
        active = self.client.introspect(token, resource=self.uri).active
        assert active == (self.client.user_info(token).status_code == 200)
        return active


@pytest.fixture
def scene(server, api):
    return Scene(server, api)


def test_a_token_is_short_narrow_and_only_for_a_proved_host(scene, server):
    app = scene.app
    app.refused(412, "POST", scene.route, ASK)
    server.member(scene.api, "admin").refused(403, "PUT", f"{scene.offered.route}/host-grant")
    bound = server.sign_up(session=True, email=scene.api.email).with_token(
        workspace_id=scene.api.workspace.id
    )
    bound.refused(403, "PUT", f"{scene.offered.route}/host-grant")
    scene.offered.vouch()

    minted = app.post(scene.route, ASK, 200)

    assert minted.keys() == {
        "access_token",
        "token_type",
        "expires_in",
        "expires_at",
        "scope",
        "resource",
    }
    assert (minted.resource, minted.scope) == (scene.uri, "mcp.invoke") and minted.expires_in <= 60
    claims = scene.client.user_info(minted.access_token).json()
    assert (claims["sub"], claims["aud"], claims["token_use"]) == (
        claims["takosumi"]["person_id"],
        scene.uri,
        "interface_oauth",
    )
    assert scene.me not in str(claims)
    assert claims["takosumi"]["interface_binding_id"] == scene.binding.metadata.id
    assert not scene.client.introspect(minted.access_token, resource=address()).active
    Api(server.url, minted.access_token).refused(401, "GET", scene.api.home)
    Api(server.url, minted.access_token).refused(401, "POST", scene.route, ASK)
    app.refused(404, "POST", scene.route, {"permission": "mcp.admin"})


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.offered.revoke(s.binding),
        lambda s: s.offered.change(spec=spec(literal(s.uri), document={"transport": "other"})),
        lambda s: s.offered.retire(),
        lambda s: s.api.call("DELETE", f"{s.offered.route}/host-grant") and s.offered.vouch(),
        lambda s: s.api.call("PATCH", f"{s.api.home}/members/{s.me}", {"role": "viewer"}),
        lambda s: s.api.call("DELETE", f"{s.api.home}/members/{s.me}"),
        lambda s: s.client.post("revoke", token=s.minted),
    ],
    ids=["binding", "revision", "retired", "proof lapsed", "role", "membership", "revoked"],
)
def test_a_token_dies_at_once_with_what_stands_behind_it(scene, change):
    scene.offered.vouch()
    scene.minted = scene.app.post(scene.route, ASK).access_token
    assert scene.is_live(scene.minted)

    change(scene)

    assert not scene.is_live(scene.minted)


def test_an_app_sees_only_its_own_ready_grants_and_changes_nothing(scene):
    api, offered, hidden = scene.api, scene.offered, Declared.new(scene.api)
    app = scene.client.api(scene.person, "openid capsules:write", workspace_id=api.workspace.id)
    offered.bind("someone-else")
    offered.vouch()
    home = {"workspaceId": api.workspace.id}

    assert [item.metadata.id for item in app.get("/interfaces", **home, **ASK).interfaces] == [
        offered.id
    ]
    assert [b.spec.subjectRef.id for b in app.get(f"{offered.route}/bindings", **ASK).bindings] == [
        scene.me
    ]
    app.get("/interfaces", 400, **home)
    app.get(hidden.route, 404, **ASK)
    app.refused(403, "POST", "/interfaces", declaration(api, spec()))
    app.refused(403, "DELETE", f"{offered.route}/bindings/{scene.binding.metadata.id}")


def test_one_interface_at_a_time_is_an_audience(scene):
    twin = Declared.new(scene.api, spec(literal(scene.uri)))
    scene.offered.vouch()

    assert reason(twin.bind(scene.me, delivery="oauth2")) == "OAuthResourceUnauthorized"

    scene.offered.retire()
    assert twin.bindings[0].status.phase == "Ready"


def test_an_owner_that_loses_a_host_does_not_keep_it_from_the_next(scene, server):
    scene.offered.vouch()
    scene.offered.revoke(scene.binding)
    scene.api.call("DELETE", f"{scene.offered.route}/host-grant")
    successor = Declared.new(server.api(), spec(literal(scene.uri)))

    successor.vouch()

    assert successor.bind("someone", delivery="oauth2").status.phase == "Ready"


def test_no_token_of_ours_can_be_published(scene):
    scene.offered.vouch()
    minted = scene.app.post(scene.route, ASK).access_token

    for secret in (minted, scene.app.token, scene.person.token, scene.client.secret):
        body = declaration(scene.api, spec(document={"note": secret}))
        assert "secret" in scene.api.refused(400, "POST", "/interfaces", body).message


@pytest.mark.parametrize(
    "other",
    [
        {"document": {"transport": "sse"}},
        {"type": "interface.ui.surface", "version": "1", "document": {"launcher": True}},
        {"type": "interface.file.handler", "version": "1", "document": {"extensions": ["md"]}},
    ],
)
def test_an_interface_whose_profile_has_no_oauth2_gives_no_token(scene, other):
    scene.offered.vouch()
    assert scene.app.post(scene.route, ASK).access_token

    scene.offered.change(spec=spec(literal(scene.uri), **other))

    (binding,) = scene.offered.bindings
    assert (binding.status.phase, reason(binding)) == ("NotReady", "UnsupportedDelivery")
    scene.app.refused(404, "POST", scene.route, ASK)
