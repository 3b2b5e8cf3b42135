"""The product as a real process."""

import os
import signal
import subprocess
import sys
from datetime import UTC, datetime
from functools import cached_property
from tempfile import TemporaryFile

import sqlalchemy as sa
import tomli_w

from takosumi.base.database import Database, sqlite_url
from takosumi.ledger.tables.nodes import NodeRow
from takosumi.server import admin
from tests.support import programs
from tests.support.api import Api, unique
from tests.support.forking import Forked
from tests.support.programs import eventually, free_port

TAKOSUMI = [sys.executable, "-m", "takosumi"]
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


def clean_env(home, **settings):
    """None of the developer's own settings, profile or proxies."""
    kept = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
    env = {name: os.environ[name] for name in kept if name in os.environ}
    env |= {"HOME": str(home), "TZ": "UTC", "LANG": "C.UTF-8"}
    settings = programs.as_settings() | {"opentofu_channel": "http://127.0.0.1:1/none"} | settings
    return env | {
        f"TAKOSUMI_{name.upper()}": str(v) for name, v in settings.items() if v is not None
    }


class LogWatch:
    def __init__(self, path):
        self.path, self.seen = path, 0

    def new_errors(self):
        """The whole lines since the last call, if any of them tells of an error."""
        with self.path.open("rb") as log:
            log.seek(self.seen)
            new = b"".join(log.read().rpartition(b"\n")[:2])
        self.seen += len(new)
        return new.decode(errors="replace") if b"Traceback" in new or b"[error" in new else None


class Server:
    def __init__(self, folder, mirror, config=None, env=None, **settings):
        self.folder, self.data = folder, folder / "data"
        self.port, self.log, self.process = free_port(), folder / "server.log", None
        self.url = f"http://127.0.0.1:{self.port}"
        # The one place outside its job folder where a module may write.
        self.world = folder / "world"
        self.world.mkdir(parents=True)
        config = config or {}
        profile = config.setdefault("runner_profiles", {}).setdefault("opentofu-default", {})
        profile.setdefault("writable_paths", [str(self.world)])
        (folder / "server.toml").write_text(tomli_w.dumps(config))
        defaults = {"data_dir": self.data, "provider_mirror": mirror, "sandbox": "bubblewrap"}
        self.env = clean_env(folder, config=folder / "server.toml", **defaults | settings)
        self.env |= env or {}
        self.launcher = TAKOSUMI  # or None, to be forked

    def spawn(self, *arguments):
        with self.log.open("ab") as log:
            if self.launcher is None:
                self.process = Forked(arguments, self.env, log, log)
            else:
                argv = [*self.launcher, *arguments]
                self.process = subprocess.Popen(argv, env=self.env, stdout=log, stderr=log)

    def start(self, *arguments, ready=True):
        self.spawn("serve", "--port", str(self.port), *arguments)
        eventually(lambda: programs.listens(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        probe = "readyz" if ready else "livez"
        assert Api(self.url, None).http.get(f"{self.url}/{probe}").status_code == 200
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait()

    def restart(self, number=signal.SIGTERM):
        self.stop(number)
        return self.start()

    def close(self):
        if self.process:
            self.stop(signal.SIGKILL)
        if "database" in vars(self):
            self.database.engine.dispose()

    @cached_property
    def database(self):
        url = self.env.get("TAKOSUMI_DATABASE_URL")
        return Database(url or sqlite_url(self.data / "takosumi.db"))

    @property
    def id(self):
        return (self.data / "node-id").read_text()

    def expire_lease(self):
        """For a dead or frozen worker. A short lease would also run out under a slow one."""
        with self.database.write() as db:
            db.execute(sa.update(NodeRow).filter_by(id=self.id).values(lease_ends_at=LONG_AGO))

    def end_patience(self):
        """As if every worker that runs had done so for a whole lease."""
        with self.database.write() as db:
            db.execute(sa.update(NodeRow).values(judges_from=LONG_AGO))

    def sign_up(self, operator=False, session=False, email=None):
        email = email or f"{unique()}@example.test"
        api = Api(
            self.url, admin.issue_token(self.database, email, operator=operator, session=session)
        )
        api.email = email
        return api

    def api(self):
        """An operator, so that file:// URLs work, in a Workspace of their own."""
        return self.sign_up(operator=True).new_workspace()

    def member(self, owner, role, session=False):
        api = self.sign_up(session=session)
        api.member = owner.post(f"{owner.home}/members", {"email": api.email, "role": role}).member
        api.workspace, api.home = owner.workspace, owner.home
        return api

    def command(self, *arguments, **env):
        with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
            code = Forked(arguments, self.env | env, out, err).wait()
            for file in out, err:
                file.seek(0)
            return subprocess.CompletedProcess(arguments, code, out.read(), err.read())

    def job(self, run):
        return self.data / "jobs" / run.id
