"""Reading a stack's states with the person's own OpenTofu and credentials.

OpenTofu runs in a folder of its own that has only the backend's settings. So the clone stays as it
is, and no module or provider is fetched.
"""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from takosumi.base.errors import Failure
from takosumi.runner.estate.roots import Module
from takosumi.runner.scan.outline import Block
from takosumi.runner.tofu import places
from takosumi.runner.tofu.state import State, read_state
from takosumi.runner.tools import Tofu
from takosumi.runner.tree import auto_var_files
from takosumi.schemas import codec
from takosumi.secrecy import net

_SECONDS = 300


@dataclass(frozen=True)
class Pulled:
    file: Path
    place: str | None
    reads: set[str]  # the places that its terraform_remote_state blocks read last time
    sensitive: set[str]  # Outputs
    lineage: str
    serial: int


def _reads(state: State, module: str) -> set[str]:
    found = set()
    for resource, instance in state.instances():
        if (resource.mode, resource.type) == ("data", "terraform_remote_state"):
            given = codec.loads(bytes(instance.attributes))
            config = (given.get("config") or {}).get("value") or {}
            config = {"conn_str": os.environ.get("PG_CONN_STR")} | config
            found.add(places.place(given.get("backend"), config, given.get("workspace"), module))
    return set(filter(None, found))


def _settings(root: Module, *types: str) -> dict[str, bytes]:
    """Files with those blocks of `terraform`, and the variables and locals that they may use."""
    found: dict[str, bytes] = {}
    values: dict[str, bytes] = {}
    for path, file in root.files:
        text = path.read_bytes()
        inner = [b for top in file.children("terraform") for b in top.children(*types)]
        if path.suffix == ".json":
            whole = codec.loads(text.decode("utf-8-sig"))
            tops = whole.get("terraform", []) if isinstance(whole, dict) else []
            own = [
                {k: v for k, v in top.items() if k in types}
                for top in (tops if isinstance(tops, list) else [tops])
            ]
            found |= {f"a_{path.name}": codec.dumps({"terraform": own})} if inner else {}
            values[f"b_{path.name}"] = codec.dumps(
                {k: whole[k] for k in ("variable", "locals") if k in whole}
            )
        else:
            found |= (
                {f"a_{path.name}": b"terraform {\n%b\n}\n" % _text(text, inner)} if inner else {}
            )
            values[f"b_{path.name}"] = _text(text, file.children("variable", "locals"))
    return found | (values if re.search(rb"\b(var|local)\.", b"".join(found.values())) else {})


def _text(source: bytes, blocks: list[Block]) -> bytes:
    return b"\n".join(source[slice(*block.extent)] for block in blocks) + b"\n"


class OldBackend:
    def __init__(
        self,
        tofu: Tofu,
        root: Module,
        repository: str,
        config: list[str],
        var_files: list[str],
        scratch: Path,
    ) -> None:
        self._tofu, self._root, self._scratch = tofu, root, scratch
        self._module = f"{repository}/{root.path}"
        own = auto_var_files(path.name for path in root.folder.iterdir())
        self._values = [f"-var-file={root.folder / name}" for name in (*own, *var_files)]
        self._work = self._lay_out("backend", "cloud", "encryption")
        self.type, self.config = "local", dict[str, Any]()
        if root.backend:
            self._initialise([it if "=" in it else str(root.folder / it) for it in config])

    def _lay_out(self, *types: str) -> Path:
        work = Path(tempfile.mkdtemp(dir=self._scratch))
        for name, text in _settings(self._root, *types).items():
            (work / name).write_bytes(text)
        return work

    def _run(
        self, *arguments: str, workspace: str | None = None, work: Path | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        env = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("TF_WORKSPACE", "TF_DATA_DIR", "TF_CLI_ARGS"))
        }
        work = work or self._work
        values = self._values if any(work.glob("b_*")) else []
        try:
            return subprocess.run(
                [self._tofu.path, *arguments, "-no-color", *values],
                cwd=work,
                env=env | ({"TF_WORKSPACE": workspace} if workspace else {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Failure.of(
                "backend", f"The backend did not answer in {_SECONDS} seconds."
            ) from None

    def _initialise(self, config: list[str]) -> None:
        """It goes on to the state's providers, and fails for want of them. That is no matter."""
        if not config and (earlier := self._root.folder / ".terraform/terraform.tfstate").is_file():
            config = self._as_last_time(earlier)
        (none := self._work / "none").mkdir()
        options = [f"-backend-config={item}" for item in config]
        done = self._run("init", "-input=false", "-lock=false", f"-plugin-dir={none}", *options)
        record = self._work / ".terraform/terraform.tfstate"
        backend = codec.loads(record.read_bytes()).get("backend") if record.exists() else None
        if not backend:
            raise _failed(done)
        self.type, self.config = backend["type"], backend["config"]

    def _as_last_time(self, record: Path) -> list[str]:
        """What the person's last `init` was given beyond the block. In a file: it may hold keys."""
        backend, block = codec.loads(record.read_bytes()).get("backend") or {}, self._root.backend
        if block is None or backend.get("type") != self._root.backend_type or block.type == "cloud":
            return []
        written = {*block.attributes, *(inner.type for inner in block.blocks)}
        given = {
            k: v for k, v in backend["config"].items() if v not in (None, []) and k not in written
        }
        (file := self._work / "given.json").write_bytes(codec.dumps(given))
        return [str(file)] if given else []

    def _local_file(self, workspace: str) -> Path:
        place = places.place("local", self.config, workspace, ".") or ""
        return self._root.folder / place.removeprefix("local://")

    def workspaces(self) -> list[str]:
        if self.type == "local":
            folder = self._local_file("-").parents[1]
            return ["default", *sorted(p.parent.name for p in folder.glob("*/terraform.tfstate"))]
        done = self._run("workspace", "list")
        if done.returncode and self.type != "http":
            raise _failed(done)
        return re.findall(r"^[* ] (\S+)$", done.stdout.decode(errors="replace"), re.MULTILINE) or [
            "default"
        ]

    def _document(self, workspace: str) -> bytes:
        work = self._work
        if self.type == "local":
            file = self._local_file(workspace)
            if not file.is_file() or b'"encrypted_data"' not in file.read_bytes()[:4096]:
                return file.read_bytes() if file.is_file() else b""
            work, workspace = self._lay_out("encryption"), "default"
            shutil.copyfile(file, work / "terraform.tfstate")
        elif workspace not in self.workspaces():  # some backends would make it
            return b""
        if (done := self._run("state", "pull", workspace=workspace, work=work)).returncode:
            raise _failed(done)
        return done.stdout

    def pull(self, workspace: str) -> Pulled | None:
        """None if nothing is deployed there."""
        if not (document := self._document(workspace)).strip():
            return None
        try:
            state = read_state(document, needs_lineage=False)
        except ValueError as error:
            raise Failure.of("backend", f"Its state is not of version 4: {error}.") from None
        if not (state.resource_count or state.outputs):
            return None
        descriptor, name = tempfile.mkstemp(dir=self._scratch)
        with os.fdopen(descriptor, "wb") as file:
            file.write(document)
        config = {
            "conn_str": os.environ.get("PG_CONN_STR"),
            "address": os.environ.get("TF_HTTP_ADDRESS"),
        }
        config |= {key: value for key, value in self.config.items() if value}
        marked = {name for name, output in (state.outputs or {}).items() if output.sensitive}
        marked |= {
            n
            for n, it in (state.outputs or {}).items()
            if net.of_variable(n, it.value, marked=False)
        }
        place = places.place(self.type, config, workspace, self._module)
        return Pulled(
            Path(name), place, _reads(state, self._module), marked, state.lineage, state.serial
        )


def _failed(done: subprocess.CompletedProcess[bytes]) -> Failure:
    said = " ".join(
        (done.stderr or done.stdout).decode(errors="replace").replace("Error: ", "").split()
    )
    return Failure.of("backend", re.sub(places.LOGIN, r"\1", said)[:400] or "OpenTofu failed.")
