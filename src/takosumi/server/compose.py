"""Building the services from the settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import structlog
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from takosumi.base import files, keys
from takosumi.base.blobs import Blobs, open_store
from takosumi.base.database import Database, cause_of, sqlite_url
from takosumi.base.errors import SetupError
from takosumi.base.ids import new_id
from takosumi.base.jobs import Jobs, migrate_queue
from takosumi.base.migrations import migrate
from takosumi.base.network import is_loopback
from takosumi.base.postgres import limit_stalls
from takosumi.base.settings import Settings, config_file
from takosumi.base.vault import Vault
from takosumi.ledger.connections.catalog import load_recipes
from takosumi.runner import tools
from takosumi.runner.sandbox import Sandbox
from takosumi.server import cluster, embedded
from takosumi.server.runners import find_runner_tofus
from takosumi.workflows import reconciler
from takosumi.workflows.services import Services

log = structlog.get_logger()
_SHORTEST_STALL = 10


@contextmanager
def _data_folder(settings: Settings) -> Iterator[None]:
    """Held while it is set up, so that processes which start together take turns."""
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (settings.jobs_dir, settings.scratch_dir):
            folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(settings.data_dir / "setup.lock"):
            yield
    except OSError as error:
        raise SetupError(
            f"Cannot use the data folder {settings.data_dir}: {error.strerror}. "
            "Set TAKOSUMI_DATA_DIR to a folder that you can write to."
        ) from None


def open_database(settings: Settings) -> Database:
    url = settings.database_url.get_secret_value() if settings.database_url else None
    with _data_folder(settings):
        database = Database(url or sqlite_url(settings.database_file))
        if database.is_sqlite:
            embedded.use(database)
        try:
            migrate(database)
        except DBAPIError as error:
            where = "TAKOSUMI_DATABASE_URL" if url else settings.database_file
            raise SetupError(
                f"Cannot open the database: {cause_of(error)}. Check {where}."
            ) from None
    return database


def _node_id(settings: Settings) -> str:
    path = settings.data_dir / "node-id"
    if not path.exists():
        files.write_durably(path, new_id("node").encode())
    return path.read_text().strip()


def _sandbox(settings: Settings, private: bool) -> tuple[Sandbox, str | None]:
    """The sandbox, and why nothing may run if it does not work."""
    hidden = [settings.data_dir, config_file().resolve(), *filter(None, [settings.registry_config])]
    bare = Sandbox(tools.find_tofu(settings.tofu, channel=settings.opentofu_channel), None, hidden)
    if settings.sandbox == "none":
        return bare, None
    try:
        box = replace(bare, bubblewrap=tools.find_bubblewrap(settings.bubblewrap))
        box.check(settings.scratch_dir)
    except SetupError as error:
        cause = f"The sandbox cannot run here ({error})."
    else:
        return box, None
    if settings.sandbox == "auto" and private:
        log.warning(f"{cause} Going on without it: deploy only repositories that you trust.")
        return bare, None
    problem = f"{cause} An operator must allow user namespaces, or set TAKOSUMI_SANDBOX=none."
    log.error(f"Runs are refused. {problem}")
    return bare, problem


def _with_network(settings: Settings, box: Sandbox, private: bool) -> tuple[Sandbox, str | None]:
    """The sandbox with pasta, and why nothing may run on its own network if that does not work."""
    if not box.bubblewrap or all(p.network == "shared" for p in settings.runner_profiles.values()):
        return box, None
    try:
        own = replace(box, pasta=tools.find_pasta(settings.pasta), is_personal=private)
        own.check_network(settings.scratch_dir)
    except SetupError as error:
        cause = f"Runs cannot get a network of their own here ({error})."
    else:
        return own, None
    if settings.sandbox == "auto" and private:
        log.warning(f"{cause} They share this machine's: deploy only repositories that you trust.")
        return box, None
    remedy = 'allow /dev/net/tun, or set network = "shared" in the runner profile'
    problem = f"{cause} An operator must {remedy}."
    log.error(f"Runs are refused. {problem}")
    return box, problem


def build_services(
    settings: Settings,
    listening_at: str | None = None,
    *,
    trial: bool = False,
    split: bool = False,
    works: bool = True,
) -> Services:
    tools.require_git()
    if settings.provider_mirror and not settings.provider_mirror.is_dir():
        raise SetupError(f"TAKOSUMI_PROVIDER_MIRROR: {settings.provider_mirror} is not a folder.")
    recipes, database = load_recipes(settings.recipes_dir), open_database(settings)
    with _data_folder(settings):
        node_id = _node_id(settings)
        if not database.is_sqlite:
            cluster.require_shared(settings, database, node_id, split=split)
        vault = Vault(lambda: keys.load_data_keys(database, settings))
        migrate_queue(database)
    if not database.is_sqlite:
        limit_stalls(database, max(settings.lease_seconds, _SHORTEST_STALL))
    public_url = settings.public_url or listening_at
    private = trial or is_loopback(urlsplit(public_url or "").hostname or "")
    sandbox, problem = _sandbox(settings, private)
    sandbox, no_network = _with_network(settings, sandbox, private) if works else (sandbox, None)
    services = Services(
        settings=settings,
        public_url=public_url or "",
        node_id=node_id,
        database=database,
        vault=vault,
        blobs=Blobs(open_store(settings), vault, settings.scratch_dir),
        jobs=Jobs(database),
        recipes=recipes,
        base_sandbox=sandbox,
        sandbox_problem=problem,
        network_problem=no_network,
        works=works,
        runner_tofus=find_runner_tofus(settings),
    )
    return reconciler.attach(services)
