"""Leading terraform_remote_state blocks from a state's old place to its Capsule's Outputs.

Only OpenTofu can work out what a block names. So an override looks that up in a table of routes,
and for what the table lacks it names a backend that does not exist. The error then tells us.
"""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from takosumi.base.errors import Failure
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.scan.outline import documents
from takosumi.runner.tofu import events, places
from takosumi.runner.tofu.literals import quote
from takosumi.runner.tofu.workdir import Workdir
from takosumi.schemas import codec

TYPE, ROUTES = "terraform_remote_state", "states/routes.json"
ASK, AS_WRITTEN = "?", ""  # any other route is a file
_ASKED = re.compile(rf"{events.UNROUTED}([\w+/=]+)")
_NAMED = """base64encode(jsonencode([{module}, {backend}, {workspace}, try({{
  for name, value in {config} : name => try(replace(value, {login}, "$1"), value)
  if contains({naming}, name)
}}, {{}})]))"""
_CHOICE = """[for named in [{named}] : [for routes in [jsondecode(file({routes}))] : [
  for route in [lookup(routes, sha256(named), lookup(routes, {backend}, ""))] :
  [{written}, {asking}, {moved}][route == "" ? 0 : route == "?" ? 1 : 2]
][0]][0]][0]"""


def folders(graph: ModuleGraph) -> list[str]:
    return [folder for folder, scan in graph.scans.items() if TYPE in scan.data_sources]


def file_name(spelling: str) -> str:
    return f"states/{spelling}.tfstate"


def _from_json(value: Any) -> str:
    """The same expression in native syntax."""
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"({_from_json(k)}) = {_from_json(v)}" for k, v in value.items()) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_from_json, value))}]"
    if not (isinstance(value, str) and re.search(r"[$%]\{", value)):
        return codec.dumps(value).decode()
    if whole := re.fullmatch(r"\$\{((?:(?![$%]\{).)*)\}", value, re.DOTALL):
        return f"({whole[1]})"
    return f"chomp(<<TAKOSUMI\n{value}\nTAKOSUMI\n)"


def _blocks(folder: Path) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for path, document in documents(folder):
        if document.broken and TYPE.encode() in path.read_bytes():
            message = f"{path.name} cannot be read in full, so its {TYPE} might read an old state."
            raise Failure.of(
                "remote_state_unreadable", message, "Move that block to a file of its own."
            )
        # An override at the top also reaches a block that lies in a check.
        bodies = document, *document.children("check")
        for block in (block for body in bodies for block in body.children("data")):
            if block.labels[:1] == [TYPE]:
                for name, text in block.attributes.items():
                    written = _from_json(codec.loads(text)) if path.suffix == ".json" else text
                    found.setdefault(block.labels[1], {})[name] = f"(\n{written}\n)"
    return found


def _override(name: str, own: dict[str, str], module: str, routes: str) -> str:
    written = {key: own.get(key, "null") for key in ("backend", "config", "workspace")}
    fixed = {"login": quote(f"/{places.LOGIN}/"), "naming": codec.dumps(places.NAMING).decode()}
    named = _NAMED.format(module=quote(module), **written, **fixed)
    otherwise = {
        "backend": (f'"{events.UNROUTED}${{named}}"', '"local"'),
        "config": ("{}", "{ path = route }"),
        "workspace": ("null", "null"),
    }
    common = {"named": named, "routes": quote(routes), "backend": written["backend"]}
    lines = [
        f"{key} = {_CHOICE.format(written=written[key], asking=asking, moved=moved, **common)}\n"
        for key, (asking, moved) in otherwise.items()
    ]
    return f'data "{TYPE}" {quote(name)} {{\n{"".join(lines)}}}\n'


def redirect(workdir: Workdir, graph: ModuleGraph) -> None:
    module = workdir.module_name.removeprefix("source/")
    routes = posixpath.relpath(f"run/files/{ROUTES}", workdir.module_name)
    for folder in folders(graph):
        blocks = _blocks(workdir.source / folder)
        text = "".join(_override(name, own, module, routes) for name, own in blocks.items())
        workdir.write(f"{workdir.last_name(folder)}_state_override.tofu", text.encode())


def asked(workdir: Workdir, events_file: Path) -> Iterator[tuple[str, str]]:
    """Each spelling that had no route, with its place. One that names none gets "-"."""
    top = f"{workdir.inside('source')}/"
    for event in events.read_all(events_file, "diagnostic"):
        if found := _ASKED.search(events.text(event, "diagnostic", "detail") or ""):
            with suppress(ValueError, TypeError, AttributeError):  # module code can write here too
                module, backend, workspace, config = codec.loads(base64.b64decode(found[1]))
                place = places.place(backend, config, workspace, module) or "-"
                spelling = hashlib.sha256(found[1].encode()).hexdigest()
                yield spelling, place.replace(f"local://{top}", "local://")[:2048]
