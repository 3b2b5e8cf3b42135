"""Server settings: TAKOSUMI_* variables first, then one TOML file.

Each field's docstring is its entry in docs/settings.md.
"""

import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from takosumi.base import trust
from takosumi.base.errors import SetupError
from takosumi.schemas.builds import COMMAND_CAPABILITY
from takosumi.schemas.capsules import DEFAULT_RUNNER
from takosumi.schemas.problems import describe
from takosumi.schemas.tokens import ExtensionScope

MiB = 1024 * 1024
DEFAULT_POOL = "default"


def _origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
        raise ValueError("must be an origin such as https://takosumi.example.com")
    return f"{parts.scheme}://{parts.netloc}"


def _token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,}", token.get_secret_value()):
        raise ValueError("must be 16 or more visible ASCII characters: `openssl rand -hex 32`")
    return token


def _words(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Words = Annotated[list[str], NoDecode, BeforeValidator(_words)]
Pool = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class RunnerProfile(Section):
    """How a Capsule's Runs are executed."""

    opentofu_version: Annotated[str, Field(pattern=r"^\d+\.\d+(\.\d+)?$")] | None = None
    """Another OpenTofu than the server's, 1.9 or later, installed when the server starts. Scans
    keep the server's, and a Capsule's own version wins."""
    tofu: AbsolutePath | None = None
    """The same, as a binary."""
    capabilities: list[str] = [COMMAND_CAPABILITY]
    """What [lifecycle actions](builds.md#lifecycle-actions) may ask for."""
    parallelism: Annotated[int, Field(ge=1, le=1000)] | None = None
    """How many resources OpenTofu works on at once. A Capsule's own number wins. Default: 10."""
    time_limit_seconds: PositiveInt = 6 * 3600
    """OpenTofu is interrupted after this long."""
    stop_grace_seconds: PositiveInt = 120
    """How long it has to stop before it is killed."""
    read_only_paths: list[AbsolutePath] = []
    """Further paths that a Run may read."""
    writable_paths: list[AbsolutePath] = []
    """Paths outside its job folder that a Run may write."""
    env: dict[str, str] = {}
    """Environment variables for each Run and build. Secrets belong in a Connection."""
    ambient_credentials: bool = False
    """Let Runs reach the cloud's metadata addresses, and so use the worker's own identity."""
    network: Literal["own", "shared"] = "own"
    """With `shared`, a Run reaches all that the worker does. See [A Run's
    network](security.md#a-runs-network)."""
    loopback_ports: list[Annotated[int, Field(ge=1, le=65535)]] = []
    """Ports on the worker's loopback that a Run reaches as its own."""
    denied_networks: list[IPvAnyNetwork] = []
    """Further ranges that a Run cannot reach, such as `10.20.0.0/16`."""
    memory_limit: ByteSize | None = None
    """A Run that uses more is stopped. Default: Three quarters of the worker's memory."""
    process_limit: PositiveInt = 4096
    """A Run with more processes is stopped."""
    workspaces: list[str] | None = None
    """The ids or handles of the only Workspaces that may use it. Default: All."""
    pool: Pool = DEFAULT_POOL
    """The [pool](cluster.md#pools) of workers that runs it."""

    @model_validator(mode="after")
    def _can_deny(self) -> Self:
        if self.network == "shared" and self.denied_networks:
            raise ValueError('denied_networks needs network = "own"')
        return self


class ExtensionRoute(Section):
    """A service beside this one, which checks tokens at /api/v1/account/tokens/current."""

    path: str
    """Where your proxy serves it."""
    self_service_pat_scopes: list[ExtensionScope] = Field(
        [], validation_alias=AliasChoices("self_service_pat_scopes", "selfServicePatScopes")
    )
    """The [scopes](workspaces.md#tokens) that people may give their tokens for it."""


class UpstreamProvider(Section):
    """An OIDC provider that people may sign in with."""

    label: str
    """The name on its button."""
    issuer: str
    """Its address, as its discovery document gives it."""
    client_id: str
    """The client that you registered there."""
    client_secret: SecretStr | None = None
    """Leave it out for a public client."""
    scopes: list[str] = ["openid", "email", "profile"]
    """What is asked of it."""
    sign_up_domains: list[str] = []
    """Verified addresses in these domains get an account without an invitation."""
    trusted_email_domains: list[str] = []
    """Its addresses in these domains count as verified, whatever `email_verified` says."""


class Limits(Section):
    repository_size: ByteSize = ByteSize(8192 * MiB)
    """The packed Git objects fetched for one Source."""
    snapshot_size: ByteSize = ByteSize(2048 * MiB)
    """The files under a Source's path. Separately, the files that a plan writes."""
    snapshot_files: PositiveInt = 200_000
    """The number of files under a Source's path."""
    module_depth: PositiveInt = 32
    """Nested module calls."""
    modules: PositiveInt = 2000
    """The root module and all its calls. `count` and `for_each` do not add to it."""
    log_size: ByteSize = ByteSize(64 * MiB)
    """One Run's stored log."""
    state_size: ByteSize = ByteSize(256 * MiB)
    """An imported or pushed state."""
    kept_files_size: ByteSize = ByteSize(64 * MiB)
    """The files that applies [leave in the checkout](repositories.md#files-that-a-run-writes)."""
    disk_reserve: ByteSize = ByteSize(1024 * MiB)
    """The room that Runs must leave in the data folder, but at most a tenth of its disk."""
    git_seconds: PositiveInt = 1800
    """One fetch."""


Days = Annotated[int, Field(ge=0, le=36_500)]


class Retention(Section):
    log_days: Days = 90
    """A Run's log, and scheduled syncs and drift checks that found nothing."""
    plan_days: Days = 30
    """A plan's files, and those of a SourceSnapshot that nothing needs any more."""
    job_days: Days = 7
    """The queue's records of finished jobs."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TAKOSUMI_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        use_attribute_docstrings=True,
    )

    data_dir: AbsolutePath = Field(default_factory=lambda: platformdirs.user_data_path("takosumi"))
    """Job folders and caches, and by default the database, blobs and key. Default:
    `~/.local/share/takosumi` on Linux."""
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    """The origin at which people reach the server. Default: The listening address."""
    database_url: SecretStr | None = None
    """`postgresql://USER:PASSWORD@HOST:PORT/NAME` or `sqlite:///FILE`. Percent-encode the password.
    Default: `takosumi.db` in the data folder."""
    storage_url: SecretStr | None = None
    """`file:///FOLDER` or `s3://BUCKET/PREFIX`. S3 reads the `AWS_*` variables. Default: `blobs` in
    the data folder."""
    master_key: SecretStr | None = None
    """32 bytes in base64: `openssl rand -base64 32`. Default: `master.key` in the data folder."""
    operator_email: str = "operator@localhost"
    """The account that the first start makes."""
    workspace_creators: Words = ["*"]
    """Who may make Workspaces besides operators: verified addresses, or patterns such as
    `*@example.com`. An empty list leaves it to operators."""
    account_inviters: Words = ["*"]
    """Who may invite someone who has no account yet, in the same form."""

    tofu: AbsolutePath | None = None
    """An OpenTofu binary, 1.11 or later. Default: The one on `PATH`, else it is installed."""
    opentofu_channel: str = "conda-forge"
    """The conda channel, by name or URL, from which [other
    versions](repositories.md#opentofu-versions) are installed."""
    bubblewrap: AbsolutePath | None = None
    """A `bwrap` binary. Default: The one on `PATH`, else it is installed."""
    pasta: AbsolutePath | None = None
    """A `pasta` binary, from passt. Default: The one on `PATH`, else it is installed."""
    sandbox: Literal["auto", "bubblewrap", "none"] = "auto"
    """What happens if [bubblewrap or pasta cannot run](security.md#without-bubblewrap-or-pasta)."""
    provider_mirror: AbsolutePath | None = None
    """A filesystem mirror of providers. When set, no registry is contacted."""
    registry_config: AbsolutePath | None = None
    """An OpenTofu CLI configuration file, used when providers are downloaded."""
    ca_file: AbsolutePath | None = None
    """A PEM file of your own [authorities](operating.md#proxies-and-private-authorities) for TLS,
    trusted beside the public ones."""
    git_allowed_hosts: Words = []
    """`HOST` or `HOST:PORT` entries that anyone may use although they are private or plain HTTP."""
    recipes_dir: AbsolutePath | None = None
    """A folder of further [credential recipes](credentials.md#adding-a-recipe)."""
    runner_profiles: dict[str, RunnerProfile] = {}
    """A Capsule uses `opentofu-default` unless it was installed with `--runner NAME`."""
    upstream_providers: dict[str, UpstreamProvider] = {}
    """OIDC providers for [signing in](sign-in.md#oidc-providers)."""
    trusted_proxies: Words = ["127.0.0.1", "::1"]
    """Addresses or networks whose `X-Forwarded-For` is believed, for rate limits."""
    dns_servers: Words = []
    """`ADDRESS` or `ADDRESS:PORT` entries, asked for [host proof](interfaces.md#host-proof).
    Default: The machine's."""
    mcp: bool = False
    """Serve the [MCP tools](mcp.md)."""
    extension_routes: list[ExtensionRoute] = []
    """Services beside this one that accept its personal access tokens."""
    limits: Limits = Limits()
    """[Limits](limits.md) says what happens past each."""
    auto_sync_seconds: PositiveInt = 3600
    """How often a Source with `autoSync` is [fetched](following-git.md#noticing-commits)."""
    retention: Retention = Retention()
    """How many days each is [kept](operating.md#retention). 0 keeps it for ever."""
    metrics_token: Annotated[SecretStr, AfterValidator(_token)] | None = None
    """The bearer token for [`/metrics`](operating.md#metrics), which is off without one. At least
    16 characters."""
    log_format: Literal["text", "json"] = "text"
    """See [Logs](operating.md#logs)."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """With `debug`, successful reads are logged too."""

    pools: Annotated[list[Pool], Field(min_length=1), NoDecode, BeforeValidator(_words)] = [
        DEFAULT_POOL
    ]
    """The [pools](cluster.md#pools) whose Runs this worker takes."""
    concurrent_runs: PositiveInt = 8
    """Plans and applies that one worker runs at once, for each of its [pools](cluster.md#pools)."""
    concurrent_drift_checks: PositiveInt | None = None
    """[Scheduled drift checks](changes.md#on-a-schedule) that one worker keeps queued or running.
    They count towards `concurrent_runs`. Default: A quarter of that, at least 1."""
    drain_seconds: Annotated[int, Field(ge=0)] = 20
    """How long a [stopping](failures.md#stopping-and-upgrading-the-server) worker waits for its
    jobs."""
    on_stop: Literal["auto", "detach", "interrupt"] = "auto"
    """After that wait, `detach` leaves applies running and `interrupt` stops them so that state is
    saved. `auto` interrupts only as a container's main process."""
    lease_seconds: PositiveInt = 120
    """How long a worker may be silent before others take over its jobs."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _has_default_runner(self) -> Self:
        self.runner_profiles.setdefault(DEFAULT_RUNNER, RunnerProfile())
        return self

    @property
    def database_file(self) -> Path:
        return self.data_dir / "takosumi.db"

    @property
    def key_file(self) -> Path:
        return self.data_dir / "master.key"

    @property
    def jobs_dir(self) -> Path:
        return self.data_dir / "jobs"

    @property
    def scratch_dir(self) -> Path:
        """Short-lived files. They may hold secrets, so they lie among the job folders."""
        return self.jobs_dir / "scratch"

    @property
    def demo_dir(self) -> Path:
        return self.data_dir / "demo"

    @property
    def disk_reserve(self) -> int:
        return min(self.limits.disk_reserve, shutil.disk_usage(self.data_dir).total // 10)

    @property
    def cache_dir(self) -> Path:
        """What can be fetched or worked out again."""
        return self.data_dir / "cache"


def config_file() -> Path:
    named = os.environ.get("TAKOSUMI_CONFIG")
    return Path(named) if named else platformdirs.user_config_path("takosumi") / "server.toml"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read {path} as UTF-8 TOML: {error}") from None


def explain(error: ValidationError) -> str:
    """Without the values, which may be secret."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {describe(item)}" for item in error.errors()
    )


def _from_file(path: Path) -> dict[str, Any]:
    """Relative places of data count from the file, and not from where a command is run."""
    given, home = read_toml(path), path.resolve().parent
    for name, prefix in (("data_dir", ""), ("database_url", "sqlite:///"), ("ca_file", "")):
        text = given.get(name)
        if (
            isinstance(text, str)
            and text.startswith(prefix)
            and f"TAKOSUMI_{name.upper()}" not in os.environ
        ):
            place = Path(text.removeprefix(prefix)).expanduser()
            given[name] = f"{prefix}{home / place}"
            _require_not_abandoned(path, name, place.resolve(), (home / place).resolve())
    return given


def _require_not_abandoned(file: Path, name: str, old: Path, new: Path) -> None:
    marks = {"data_dir": ("takosumi.db", "node-id"), "database_url": (".",)}.get(name, ())
    if old != new and any((old / mark).exists() for mark in marks):
        raise SetupError(
            f"{name} in {file} is relative, and counts from that file: it means {new}. But {old} "
            "holds data. Write the whole path of the one that you mean."
        )


def load_settings() -> Settings:
    path = config_file()
    wanted = path.exists() or os.environ.get("TAKOSUMI_CONFIG")
    try:
        settings = Settings(**(_from_file(path) if wanted else {}))
    except ValidationError as error:
        where = f"Check the TAKOSUMI_* variables and {path}."
        raise SetupError(f"A setting is wrong: {explain(error)}. {where}") from None
    except ValueError as error:
        raise SetupError(f"A setting is wrong: {error}. It takes JSON.") from None
    trust.extend(settings.ca_file)
    return settings
