import pytest

from tests.support.oauth import static_client


@pytest.fixture
def api(server):
    """With a session, since only that signs in to a client."""
    return server.sign_up(operator=True, session=True).new_workspace()


@pytest.fixture
def client(server):
    return static_client(server)
