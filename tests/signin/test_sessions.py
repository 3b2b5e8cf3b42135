import re

import pytest

from tests.signin.visitor import Visitor, address, link_for, path_of
from tests.support import cli
from tests.support.api import Api
from tests.support.ledger import race
from tests.support.programs import eventually

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


@pytest.mark.slow
def test_the_first_start_prints_a_link_whose_cookie_is_secure_on_https(new_server):
    origin = "https://takosumi.example.test"
    server = new_server(public_url=origin).start("--no-worker")
    printed = eventually(lambda: re.search(rf"{origin}/sign-in/\S+", server.log.read_text()))[0]
    visitor = Visitor(server, origin)

    assert "operator@localhost" in visitor.get(path_of(printed)).text
    cookie = visitor.post(path_of(printed)).headers["set-cookie"]

    assert cookie.startswith("takosumi_session=sess_")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))


@pytest.mark.slow
def test_a_link_survives_being_opened_and_is_spent_once_by_its_button(server):
    email, visitors = address(), [Visitor(server) for _ in range(4)]
    link = cli.run(server.env, "admin", "login-link", email).out.strip()
    assert link.startswith(f"{server.url}/sign-in/")
    for visitor in visitors:
        assert email in visitor.get(link).text and visitor.subject is None
    assert Visitor(server, "https://other.test").post(link).status_code == 403

    answers = race(*(lambda visitor=visitor: visitor.post(link) for visitor in visitors))

    assert sorted(answer.status_code for answer in answers) == [303, 404, 404, 404]
    assert sum(visitor.subject is not None for visitor in visitors) == 1
    assert "already used" in Visitor(server).get(link).text


def test_an_expired_link_signs_nobody_in_and_no_secret_is_stored(server):
    visitor = Visitor(server)
    assert visitor.post(link_for(server, address(), hours=0)).status_code == 404
    assert visitor.subject is None

    link, session = link_for(server, address()), visitor.sign_in(address()).cookies
    stored = b"".join(path.read_bytes() for path in server.data.glob("takosumi.db*"))
    for secret in (link.rpartition("/")[2], session["takosumi_session"]):
        assert secret.encode() not in stored


def test_signing_in_again_or_out_ends_the_session_on_the_server(server):
    visitor = Visitor(server).sign_in(address())
    first = visitor.cookies["takosumi_session"]
    second = visitor.sign_in(address()).cookies["takosumi_session"]
    Api(server.url, second).get("/workspaces")

    visitor.post("/sign-out")

    assert "takosumi_session" not in visitor.cookies
    for secret in (first, second):
        Api(server.url, secret).get("/workspaces", 401)


@pytest.mark.slow
def test_people_see_and_end_their_own_sessions_only(server):
    api = server.sign_up()
    laptop, phone, tablet = (Visitor(server) for _ in range(3))
    laptop.headers["User-Agent"] = FIREFOX
    for visitor in (laptop, phone, tablet):
        visitor.sign_in(api.email)
    mine, newest, _ = laptop.get("/api/v1/account/sessions").json()["sessions"]
    assert (mine["current"], mine["device"], mine["method"]) == (True, "Firefox · Linux", "link")

    server.sign_up().refused(404, "DELETE", f"/account/sessions/{newest['id']}")
    laptop.post(f"/account/sessions/{newest['id']}/end")
    assert phone.subject and not tablet.subject
    laptop.post("/account/sessions/end-others")
    assert laptop.subject and not phone.subject

    workspace = api.new_workspace().workspace
    request = {"name": "ci", "scopes": ["read", "write"], "workspace_id": workspace.id}
    bound = Api(server.url, laptop.post("/api/v1/account/tokens", json=request).json()["token"])
    bound.get("/account/sessions", 403)
    api.refused(401, "POST", "/auth/passkeys/register/options")

    env = server.env | {
        "TAKOSUMI_DEPLOY_CONTROL_URL": server.url,
        "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
    }
    assert mine["id"] in cli.run(env, "session", "list").out
    assert "Ended 1 session." in cli.run(env, "session", "end", "--others").out
    assert laptop.subject is None
