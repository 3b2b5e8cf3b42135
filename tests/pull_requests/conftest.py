import pytest

from tests.dashboard.conftest import axe, browser, check, new_page, owner, viewer, visit
from tests.pull_requests.forges import GitHub

__all__ = ["axe", "browser", "check", "new_page", "owner", "viewer", "visit"]


@pytest.fixture
def new_forge():
    made = []

    def make(code, kind=GitHub):
        made.append(kind(code))
        return made[-1]

    yield make
    for forge in made:
        forge.http.shutdown()
        forge.http.server_close()
