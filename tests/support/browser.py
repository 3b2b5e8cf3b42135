"""Real Chromium. A conftest.py gets the fixtures by importing `browser` and `new_page`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

# The shell has no windows to make for each context, and so is much the lighter.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
_PATIENCE = 60_000  # only turns a hang into a failure


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright's event loop keeps other tests from running theirs."""
    found = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if not found:  # conda-forge has none. CI installs one.
        pytest.skip("It needs Chromium. On Debian: apt install chromium-headless-shell")
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=found, args=_QUIET))
        launched.close()


@pytest.fixture
def new_page(browser):
    """Each page has its own cookies. A script error or a breach of the policy fails the test."""
    contexts, errors = [], []

    def note(message):
        # Chromium also logs every 4xx answer, and tests ask for those.
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def give_up(answer):
        errors.append(f"{answer.url} answered 500")
        answer.frame.page.close()  # so that nothing waits for what will not come

    def make(**options):
        contexts.append(context := browser.new_context(**{"locale": "en-US"} | options))
        context.set_default_timeout(_PATIENCE)
        context.on("console", note)
        context.on("response", lambda answer: answer.status == 500 and give_up(answer))
        context.on("weberror", lambda event: errors.append(str(event.error)))
        return context.new_page()

    yield make
    for context in contexts:
        context.close()
    assert not errors


def add_authenticator(page):
    """Chromium's virtual authenticator, which holds passkeys and always verifies its user."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    able = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    options = {"protocol": "ctap2", "transport": "internal"} | able
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
