import pytest

from tests.pull_requests.forges import GitHub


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
