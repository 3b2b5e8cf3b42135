"""What the Workspace's pages must hold to, without a browser."""

import html
import re
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.web.dashboard.workspace.graph_layout import BOX_HEIGHT, BOX_WIDTH, draw
from tests.dashboard.steps import signed_in


def version_in(page):
    return re.search(r'name="version" value="(.+?)"', page.text)[1]


def test_saving_the_policy_keeps_the_rules_that_the_form_does_not_show(server, owner):
    hidden = {
        "providerCredentials": {"forbiddenConnectionIds": ["conn_old"]},
        "repositoryInstallUx": {"allowedOidcScopes": []},
        "lifecycleActions": {"allowedExecutors": ["runner"], "allowedRunnerCapabilities": ["own"]},
    }
    owner.set_policy(**hidden, allowedResourceTypes=["terraform_data"])
    visitor, url = signed_in(server, owner), f"/w/{owner.workspace.handle}/settings/policy"
    form = {"allowedProvisionerTypes.only": "on", "quota.capsules": "0"}
    form["version"] = version_in(visitor.get(url))

    assert visitor.post(url, data=form | {"quota.resources": "many"}).status_code == 400
    assert visitor.post(url, data=form).status_code == 303

    shown = {"allowedProvisionerTypes": [], "quota": {"capsules": 0}}
    assert owner.get(owner.home).workspace.policy == hidden | shown
    late = visitor.post(url, data={"version": form["version"]})
    assert late.status_code == 409 and owner.get(owner.home).workspace.policy == hidden | shown
    assert visitor.post(url, data={"version": version_in(late)}).status_code == 303
    assert "allowedProvisionerTypes" not in owner.get(owner.home).workspace.policy


def test_a_viewer_changes_nothing_and_a_stranger_sees_nothing(server, owner, viewer):
    connection = owner.connect({"KEY": "a-secret-value"})
    body = {"workspaceId": owner.workspace.id, "name": "code", "url": "file:///unread"}
    source = f"/sources/{owner.post('/sources', body).source.id}"
    home, before = f"/w/{owner.workspace.handle}", owner.get(f"{owner.home}/activity")
    form = {"displayName": "x", "email": "a@example.test", "role": "admin", "to": "viewer"}
    form |= {"name": "x", "defaultRef": "x", "defaultPath": "x"}
    forms = [f"{source}/{verb}" for verb in ("sync", "auto-sync", "hook-secret", "settings")]
    forms += [f"{home}/{path}" for path in ("settings", "settings/policy", "invitations")]
    forms += [f"{home}/connections/{connection.id}/{verb}" for verb in ("test", "revoke")]
    forms += [f"{home}/members/{owner.workspace.ownerUserId}/{verb}" for verb in ("role", "remove")]
    reader, stranger = signed_in(server, viewer), signed_in(server, server.sign_up(session=True))

    for url in forms:
        assert reader.post(url, data=form).status_code == 403, url
    for url in (source, *(f"{home}/{path}" for path in ("graph", "shares", "activity"))):
        assert reader.get(url).status_code == 200 and stranger.get(url).status_code in (403, 404)
    assert owner.get(f"{owner.home}/activity") == before


@pytest.mark.slow
def test_a_signing_token_is_checked_and_never_shown_again(server, owner):
    made = owner.post(
        "/sources", {"workspaceId": owner.workspace.id, "name": "a", "url": "file:///no"}
    )
    visitor, token = signed_in(server, owner), f"whsec_{'marker' * 7}A="

    def post(text):
        return visitor.post(f"/sources/{made.source.id}/signing-token", data={"signingToken": text})

    for wrong in ("", token[:-1]):
        refusal = post(wrong)
        assert refusal.status_code == 400 and "marker" not in refusal.text
    assert post(f" {token}\n").status_code == 303
    assert len(owner.events("source.hook_secret_rotated")) == 1


def test_activity_is_paged_to_its_first_event(server, owner):
    for number in range(50):
        owner.call("PATCH", owner.home, {"displayName": f"Name {number}"})
    visitor = signed_in(server, owner)
    first = visitor.get(f"/w/{owner.workspace.handle}/activity").text
    last = visitor.get(html.unescape(re.search(r'rel="next" href="(.+?)"', first)[1])).text
    assert first.count("changed the settings") == 50 and "created this Workspace" not in first
    assert "created this Workspace" in last and 'rel="next"' not in last


@pytest.mark.slow
def test_the_reference_has_a_page_for_every_operation(server, owner):
    visitor = signed_in(server, owner)
    index = visitor.get("/reference").text
    for path, methods in visitor.get("/openapi.json").json()["paths"].items():
        for operation in methods.values():
            url = f"/reference/{operation['operationId']}"
            assert f'"{url}"' in index and f">{path}<" in visitor.get(url).text, url


@settings(max_examples=40)
@given(st.lists(st.sets(st.integers(0, 14), min_size=2, max_size=2).map(sorted), max_size=25))
def test_a_drawing_puts_producers_first_and_no_box_on_another(pairs):
    edges = [(f"n{producer}", f"n{consumer}") for producer, consumer in pairs]
    drawing = draw(edges)
    assert drawing.lines.keys() == set(edges)
    for producer, consumer in edges:
        assert drawing.boxes[producer][0] + BOX_WIDTH < drawing.boxes[consumer][0]
    for (x, y), (other_x, other_y) in combinations(drawing.boxes.values(), 2):
        assert abs(x - other_x) > BOX_WIDTH or abs(y - other_y) > BOX_HEIGHT
    for x, y in drawing.boxes.values():
        assert 0 < x < drawing.width - BOX_WIDTH and 0 < y < drawing.height - BOX_HEIGHT
