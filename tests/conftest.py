import pytest
from hypothesis import settings

from tests.support import programs
from tests.support.api import unique
from tests.support.in_process import run_here
from tests.support.postgres import Postgres
from tests.support.repository import Repository
from tests.support.server import LogWatch, Server, clean_env

pytest_plugins = [
    f"tests.support.{name}" for name in ("browser", "dashboard", "inside", "receivers")
]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
SHARED_LOG = pytest.StashKey[LogWatch]()


def pytest_addoption(parser):
    group = parser.getgroup("soak")
    group.addoption("--scale", type=float, default=0, help="Of a soak test's full size.")
    group.addoption("--seed", type=int, default=1, help="For the moments of random kills.")


@pytest.fixture
def size(request):
    """How much a test that is marked `soak` does."""
    return lambda small, full: max(small, round(full * request.config.getoption("scale")))


def check_shared_log(config):
    if (log := config.stash.get(SHARED_LOG, None)) and (errors := log.new_errors()):
        pytest.fail(f"The shared server wrote to {log.path}:\n{errors}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    finally:
        check_shared_log(item.config)


@pytest.fixture(autouse=True)
def clean_shared_log(request):
    """For what a test's fixtures cause. It is the last of them to end."""
    yield
    check_shared_log(request.config)


@pytest.fixture(scope="session")
def mirror(tmp_path_factory):
    return programs.build_mirror(tmp_path_factory.mktemp("providers") / "mirror")


@pytest.fixture(scope="session")
def server(tmp_path_factory, mirror, pytestconfig):
    """Shared: each test has its own account and Workspace in it."""
    server = Server(tmp_path_factory.mktemp("server"), mirror).start()
    pytestconfig.stash[SHARED_LOG] = LogWatch(server.log)
    yield server
    server.close()
    check_shared_log(pytestconfig)


@pytest.fixture
def new_server(tmp_path, mirror):
    """For tests that stop a server or need other settings. It is not started yet."""
    made = []

    def make(mirror=mirror, **settings):
        made.append(Server(tmp_path / f"server-{len(made)}", mirror, **settings))
        made[-1].launcher = None
        return made[-1]

    yield make
    for server in made:
        server.close()


@pytest.fixture
def api(server):
    return server.api()


@pytest.fixture
def repository(tmp_path):
    """Call it with files, or with the text of main.tf."""

    def make(files, name=None):
        made = Repository(tmp_path / (name or unique("repo")))
        made.commit({"main.tf": files} if isinstance(files, str) else files)
        return made

    return make


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    postgres = Postgres(tmp_path_factory.mktemp("postgres"))
    postgres.start()
    yield postgres
    postgres.stop()


@pytest.fixture
def env(api, tmp_path):
    return clean_env(
        tmp_path,
        deploy_control_url=api.url,
        deploy_control_token=api.token,
        workspace=api.workspace.handle,
    )


@pytest.fixture
def cli(env, capsys):
    def call(*arguments, code=0, **settings):
        changes = {f"TAKOSUMI_{name.upper()}": str(value) for name, value in settings.items()}
        return run_here(env | changes, capsys, *arguments).expect(code)

    return call
