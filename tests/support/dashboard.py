"""Fixtures for the dashboard's pages."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.dashboard.steps import SECRET
from tests.support.markup import stays_text


@pytest.fixture(scope="session")
def axe(tmp_path_factory):
    """Call it with a page. It fails on a serious finding, and if the page scrolls sideways."""
    folder = tmp_path_factory.mktemp("axe")
    npm = shutil.which("npm")
    assert npm, "These tests need npm on PATH."
    subprocess.run(
        [
            npm,
            "install",
            "--no-audit",
            "--no-fund",
            "--ignore-scripts",
            "--prefix",
            folder,
            "axe-core@4.10",
        ],
        check=True,
        capture_output=True,
    )
    source = Path(folder, "node_modules/axe-core/axe.min.js").read_text()

    def check(page):
        page.evaluate(f"() => {{ {source} }}")
        found = page.evaluate("() => axe.run({resultTypes: ['violations'], preload: false})")[
            "violations"
        ]
        serious = [
            (v["id"], v["nodes"][0]["html"])
            for v in found
            if v["impact"] in ("serious", "critical")
        ]
        assert not serious, json.dumps(serious, indent=1)
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

    return check


@pytest.fixture
def check(axe):
    def look(page):
        page.wait_for_load_state()
        stays_text(page)
        assert SECRET not in page.content()
        axe(page)

    return look


@pytest.fixture
def owner(server):
    return server.sign_up(operator=True, session=True).new_workspace()


@pytest.fixture
def viewer(server, owner):
    return server.member(owner, "viewer", session=True)


@pytest.fixture
def visit(new_page):
    """A page in the browser of someone who is signed in."""

    def open_page(api, path, **options):
        page = new_page(base_url=api.url, **options)
        page.context.add_cookies([{"name": "takosumi_session", "value": api.token, "url": api.url}])
        page.goto(path)
        return page

    return open_page
