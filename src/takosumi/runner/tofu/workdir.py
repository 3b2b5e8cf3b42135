"""A job's `work/` folder: the user's module, unchanged, and what `tofu init` would add to it."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.runner import archive, sandbox
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.scan.graph import ModuleGraph, is_local, remote_module
from takosumi.runner.supervisor import backend
from takosumi.runner.supervisor.process import ERRORED_STATE, Command
from takosumi.runner.tofu import backend_config
from takosumi.runner.tofu.events import NO_ENCRYPTION, UNENCRYPTED, diagnostics_of
from takosumi.runner.tofu.lockfile import LOCK_FILE, read_lock, write_lock
from takosumi.runner.tofu.providers import Providers
from takosumi.runner.tree import Tree, auto_var_files, is_configuration
from takosumi.schemas import codec
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.provider_lock import Lock
from takosumi.secrecy.net import Secret

PLAN_FILE = "run/plan.tfplan"
TOKENS = "tokens"  # the mount that holds them
GIVEN = "run"  # the one folder that a plan does not hand on to its apply
DATA = ".terraform"

# In a file and not in the environment, which providers and scripts would inherit.
_OVERRIDE = f'terraform {{\n backend "http" {{}}\n encryption {{\n{UNENCRYPTED}}}\n}}\n'.encode()
_TESTS = (".tftest.hcl", ".tftest.json", ".tofutest.hcl", ".tofutest.json")


@dataclass(frozen=True)
class SecretFile:
    content: str = field(repr=False)
    mode: int
    env_name: str | None


@dataclass
class Inputs:
    """All that a Run is given besides the repository."""

    variables: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # weaker than committed values
    var_files: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, SecretFile] = field(default_factory=dict)
    provider_arguments: dict[str, dict[str, Any]] = field(default_factory=dict)  # by `aws.east`
    child_providers: dict[str, str] = field(default_factory=dict)  # configured, but not the root's
    ephemeral: dict[str, str] = field(default_factory=dict)  # variables that we declare
    secret_names: set[str] = field(default_factory=set)  # of the variables
    secrets: list[Secret] = field(default_factory=list)


class Workdir:
    def __init__(self, box: Sandbox, work: Path, repository: str, tree: Tree, module: str) -> None:
        self.box, self.work, self.tree, self.module_path = box, work.resolve(), tree, module
        self._repository = repository
        # Folders are named as in a clone, for modules that read `basename(path.cwd)`.
        self.source_name = posixpath.normpath(f"source/{repository}/{tree.root}")
        self.module_name = posixpath.normpath(f"{self.source_name}/{module}")
        self.source = self.work / self.source_name
        self.module = self.work / self.module_name
        self.var_options: list[str] = []
        self.backend = backend.PRIVATE_ADDRESS if box.network else backend.free_address()
        self._env: dict[str, str] = {}
        self._mounts: dict[str, Path] = {}

    def inside(self, name: str) -> str:
        return str(self.box.inside(self.work) / name)

    def mount(self, name: str, path: Path) -> None:
        """Read-only."""
        self._mounts[name] = path

    def spare_memory(self) -> None:
        """Go's own default for GOGC: with a large state, the sandbox's would cost gigabytes."""
        self._env["GOGC"] = self.box.profile.env.get("GOGC", "100")

    @property
    def environment(self) -> dict[str, str]:
        return self.box.profile.env | self._env

    def copy_to(self, work: Path) -> "Workdir":
        """For a second plan, whose files must not reach the first one's apply."""
        other = Workdir(self.box, work, self._repository, self.tree, self.module_path)
        shutil.copytree(self.work, other.work, symlinks=True, dirs_exist_ok=True)
        other.var_options, other._env, other._mounts = self.var_options, self._env, self._mounts
        other._record_backend()
        return other

    def _record_backend(self) -> None:
        name = f"{self.module_name}/{DATA}/terraform.tfstate"
        self.write(name, backend_config.record(self.backend))

    def tofu(
        self,
        *arguments: str,
        env: dict[str, str] | None = None,
        network: bool = True,
        read_only: dict[str, Path] | None = None,
    ) -> Command:
        return self.box.command(
            self.work,
            [self.box.tofu_program, *arguments],
            cwd=self.module_name,
            env=self._env | (env or {}),
            network=network,
            read_only=self._mounts | (read_only or {}),
        )

    def read(self, path: str, limit: int = 16 << 20) -> bytes | None:
        """A tracked file, by its path from the module."""
        real = self.tree.resolve(f"{self.module_path}/{path}")
        return archive.collect(self.source, real, limit) if real else None

    def committed_lock(self) -> Lock:
        return read_lock(self.read(LOCK_FILE) or b"")

    def clear(self, name: str) -> Path:
        """Remove what lies at `name`, and return its path."""
        path = self.work / name
        if files.leads_through_link(path.parent):
            raise Failure.of("special_file", f"{posixpath.dirname(name)} has become a link.")
        files.remove(path)
        return path

    def write(self, name: str, content: bytes, mode: int = 0o644) -> None:
        path = self.clear(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode)

    def restore(self, written: Path) -> None:
        """Put back the files that the plan wrote."""
        with written.open("rb") as stream:
            archive.unpack(stream, self.work)
        self.clear(f"{self.module_name}/{ERRORED_STATE}")

    def give_plan(self, plan_file: bytes) -> None:
        """A saved plan holds the address of the backend that it was made with."""
        readdressed = backend_config.readdressed(plan_file, self.backend)
        if readdressed is None:
            self._env |= backend.environment(self.backend) | NO_ENCRYPTION
        self.write(PLAN_FILE, readdressed or plan_file)

    def give(self, inputs: Inputs) -> None:
        """Hand over values and credentials. None of this is carried from plan to apply."""
        self._env |= inputs.env
        for name, file in inputs.files.items():
            self.write(f"run/files/{name}", file.content.encode(), file.mode)
            if file.env_name:
                self._env[file.env_name] = self.inside(f"run/files/{name}")
        self.write("run/given.tfvars.json", codec.dumps(inputs.variables | inputs.ephemeral))
        names = [*map(self._var_file, inputs.var_files), self.inside("run/given.tfvars.json")]
        if inputs.defaults:
            # The last file wins, so the committed ones are named again after the defaults.
            self.write("run/defaults.tfvars.json", codec.dumps(inputs.defaults))
            committed = auto_var_files(path.name for path in self.module.iterdir())
            names = [self.inside("run/defaults.tfvars.json"), *committed, *names]
        self.var_options = [f"-var-file={name}" for name in names]

    def _var_file(self, name: str) -> str:
        for path in (name, posixpath.relpath(name, self.module_path)):
            if self.read(path) is not None:
                return path
        advice = "Name a committed file, from the module's folder or the top of the snapshot."
        raise Failure.of("var_file_missing", f"The variable file {name} is not there.", advice)

    def last_name(self, folder: str) -> str:
        """Of several overrides the last by name wins, and nothing can hide a `.tofu` file."""
        last = max(filter(is_configuration, (p.name for p in (self.source / folder).iterdir())))
        return posixpath.normpath(
            f"{self.source_name}/{folder}/{'zz' if last < 'zz' else last[:200]}_takosumi"
        )

    def configure(self, inputs: Inputs, provider_blocks: set[str]) -> None:
        """Put our backend, and the providers' settings, over the module's own."""
        override: dict[str, Any] = {}
        ordinary: dict[str, Any] = {}
        for label, arguments in inputs.provider_arguments.items():
            name, _, alias = label.partition(".")
            # Overriding an alias that has no block is an error.
            target = ordinary if alias and label not in provider_blocks else override
            block = arguments | ({"alias": alias} if alias else {})
            target.setdefault("provider", {}).setdefault(name, []).append(block)
        if inputs.child_providers:
            sources = {name: {"source": source} for name, source in inputs.child_providers.items()}
            override["terraform"] = {"required_providers": sources}
        if inputs.ephemeral:
            declaration = {"type": "string", "sensitive": True, "ephemeral": True}
            ordinary["variable"] = dict.fromkeys(inputs.ephemeral, declaration)
        stem = self.last_name(self.module_path)
        # Not JSON, which a module's `fileset(path.module, "*.json")` would pick up.
        self.write(f"{stem}_override.tofu", _OVERRIDE)
        if override:
            self.write(f"{stem}_override.tofu.json", codec.dumps(override))
        if ordinary:
            self.write(f"{stem}_providers.tofu.json", codec.dumps(ordinary))
        for name in ("terraform.tfstate", ERRORED_STATE, DATA):
            self.clear(f"{self.module_name}/{name}")

    def link(self, providers: Providers) -> None:
        data = f"{self.module_name}/{DATA}"
        self._record_backend()
        self.clear(f"{data}/providers")
        # Without checksums, which OpenTofu would work out again for every command.
        if providers.lock or os.path.lexists(self.module / LOCK_FILE):
            self.write(f"{self.module_name}/{LOCK_FILE}", write_lock(providers.lock, hashes=False))
        for source, package in providers.packages.items():
            name = f"providers/{source}/{providers.lock[source].version}/{self.box.tofu.platform}"
            self.mount(name, Path(package))
            link = self.work / data / name
            link.parent.mkdir(parents=True)
            link.symlink_to(self.box.inside(Path(package), name))

    @contextmanager
    def _without_tests(self, scratch: Path) -> Iterator[None]:
        """`tofu get` would also fetch the modules that tests call, which no plan needs."""
        tests = [path for path in self.module.iterdir() if path.name.endswith(_TESTS)]
        with files.scratch(scratch) as aside:
            for path in tests:
                path.rename(aside / path.name)
            yield
            for path in tests:
                (aside / path.name).rename(self.clear(f"{self.module_name}/{path.name}"))

    def resolve_modules(self, graph: ModuleGraph, scratch: Path) -> None:
        """Variables can change a module's source, so check what they give against the scan."""
        if len(graph.folders) == 1:
            return
        argv = [self.box.tofu_program, "get", "-json", "-test-directory=.none", *self.var_options]
        command = self.box.command(self.work, argv, cwd=self.module_name)
        with self._without_tests(scratch):
            result = sandbox.run(command, scratch)
        manifest = archive.collect(
            self.work, f"{self.module_name}/{DATA}/modules/modules.json", 16 << 20
        )
        if result.code or manifest is None:
            found = diagnostics_of(result.stdout, graph.path)
            note = Diagnostic(
                code="module_source_changed",
                message="The modules could not be resolved, and remote ones are never fetched.",
                detail="If a variable names a remote source, copy it in with `takosumi vendor`.",
            )
            raise Failure([*found, note])
        for module in codec.loads(manifest)["Modules"]:
            key, source = module["Key"], module["Source"]
            if key and not is_local(source):
                raise Failure([remote_module(key, source, graph.path)])
            folder = self.tree.resolve(posixpath.join(graph.path, module["Dir"]))
            if folder is None or folder != graph.folders.get(key):
                raise Failure.of(
                    "module_source_changed",
                    f'With these variables, module "{key}" has the source {source}, '
                    f"but the scan found it in {graph.folders.get(key)}.",
                    "Make the source a literal, or commit the value in terraform.tfvars.",
                )
