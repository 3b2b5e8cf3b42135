"""What holds for every page."""

import ast
import re
from pathlib import Path

import pytest
from fastapi.routing import iter_route_contexts

from takosumi.web import throttle
from takosumi.web.app import create_app
from takosumi.web.pages import assets, language, rendering
from takosumi.web.pages.routing import PublicPage
from tests.signin.visitor import Visitor, address

PAGES = Path(rendering.__file__).parent


def test_no_form_is_taken_from_another_site_or_beyond_the_limit(server):
    visitor = Visitor(server).sign_in(address())
    forms = {
        re.sub(r"{\w+}", "x", route.path): route.original_route.form_limit
        for route in iter_route_contexts(create_app(None).routes)
        if isinstance(route.original_route, PublicPage) and "POST" in route.methods
    }
    assert "/sign-out" in forms
    for form, limit in forms.items():
        for origin in ("https://other.test", "null", ""):
            assert visitor.post(form, headers={"Origin": origin}).status_code == 403, form
        assert visitor.post(form, data={"text": "x" * limit}).status_code == 413, form
        assert visitor.post(form, json={}).status_code == 415, form
        assert visitor.post(form, data={"text": "\0"}).status_code == 400, form
    assert visitor.subject
    foreign = Visitor(server, "https://other.test")
    assert foreign.post("/api/v1/auth/passkeys/authenticate/options").status_code == 403


def test_a_stranger_is_sent_to_sign_in_and_then_only_to_a_local_path(server):
    visitor = Visitor(server)
    visitor.cookies["takosumi_session"] = server.sign_up().token  # a token is no session
    sent = visitor.get("/account?a=1&b=%2F").headers["location"]
    assert sent == "/sign-in?return=%2Faccount%3Fa%3D1%26b%3D%252F"
    visitor.cookies.clear()

    visitor.sign_in(address())

    assert visitor.get(sent).headers["location"] == "/account?a=1&b=%2F"
    assert "sign in again" in visitor.get(f"{sent}&prompt=login").text
    for back in ("https://other.test", "//other.test", "/\\other.test", "/\t/other.test", "x", ""):
        assert visitor.get("/sign-in", params={"return": back}).headers["location"] == "/"
        assert visitor.post("/language", data={"return": back}).headers["location"] == "/"


def test_pages_and_refusals_are_not_kept_framed_or_scripted_from_elsewhere(server):
    visitor = Visitor(server).sign_in(address())
    for route, status in (("/account", 200), ("/account?joined=x", 400), ("/nowhere", 404)):
        page = visitor.get(route, headers={"Accept": "text/html"})
        policy = page.headers["content-security-policy"]
        assert page.status_code == status and page.headers["cache-control"] == "no-store"
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    assert visitor.get("/nowhere").json()["error"]["code"] == "not_found"


def test_at_an_ip_address_passkeys_are_off_and_the_page_says_what_to_set(server):
    visitor = Visitor(server).sign_in(address())
    assert [p["enabled"] for p in visitor.get("/api/v1/auth/providers").json()["providers"]] == [
        False
    ]
    assert "TAKOSUMI_PUBLIC_URL" in visitor.get("/account").text
    assert visitor.post("/api/v1/auth/passkeys/register/options").status_code == 409


def test_an_address_that_keeps_trying_links_must_wait_and_others_need_not(server):
    visitor = Visitor(server)
    tries = (visitor.post("/sign-in/mistyped") for _ in range(4 * throttle.ATTEMPTS))
    allowed, refusal = next((n, a) for n, a in enumerate(tries) if a.status_code != 404)

    assert allowed >= throttle.ATTEMPTS
    assert refusal.status_code == 429 and 0 < int(refusal.headers["retry-after"]) <= 60
    assert Visitor(server).sign_in(address()).subject


@pytest.mark.parametrize(
    ("accepted", "expected"),
    [("ja-JP,en;q=0.8", "ja"), ("fr, ja;q=0.4, en;q=0.5", "en"), ("ja;q=0", "en"), (";q=x,", "en")],
)
def test_pages_follow_the_language_of_the_browser(server, accepted, expected):
    page = Visitor(server).get("/sign-in/spent", headers={"Accept-Language": accepted}).text
    assert f'<html lang="{expected}">' in page
    assert ("期限切れ" in page) == (expected == "ja")


def _messages():
    """Those of the templates, and those that page code translates or refuses with."""
    for path in assets.find("templates/**/*.html"):
        for _, _, found in rendering.environment("en").extract_translations(path.read_text()):
            yield found if isinstance(found, str) else found[0]
    worded = {"translate", "Refusal", "Forbidden", "NotFound", "Conflict", "Unverifiable"}
    for path in (*PAGES.rglob("*.py"), *PAGES.with_name("dashboard").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) in worded:
                yield from (arg.value for arg in node.args if isinstance(arg, ast.Constant))


@pytest.mark.parametrize("code", sorted(language.LANGUAGES.keys() - {"en"}))
def test_every_message_is_translated_with_its_placeholders(code):
    messages, catalog = set(_messages()), language.translations(code)

    def translate(text):
        """Early releases of Python 3.11 find a message with a plural only through ngettext."""
        return catalog.ngettext(catalog.gettext(text), "", 1)

    assert {"Sign in", "There is no such file."} <= messages
    assert [text for text in messages - {"Capsule"} if translate(text) == text] == []
    marks = re.compile(r"%\(\w+\)s|</?\w+>").findall
    for message in messages:
        assert sorted(marks(translate(message))) == sorted(marks(message))
