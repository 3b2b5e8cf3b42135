"""Giving a Run the producers' Outputs that are pinned for it."""

import functools
import posixpath
from dataclasses import dataclass, field
from typing import Any

import msgspec

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure
from takosumi.ledger import runs, state
from takosumi.ledger.dependencies import offered, pins
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.state import empty_state
from takosumi.runner.tofu.workdir import SecretFile
from takosumi.schemas import codec
from takosumi.workflows.services import Services

_NULL = msgspec.Raw(b'{"value": null}')


class _Outputs(msgspec.Struct):
    outputs: dict[str, msgspec.Raw] = {}


@dataclass
class Injected:
    values: dict[str, Any] = field(default_factory=dict)
    files: dict[str, SecretFile] = field(default_factory=dict)


def pin(db: Session, run: RunRow, capsule: CapsuleRow) -> str | None:
    """The id of the Run's dependency snapshot."""
    try:
        current = pins.current(db, capsule.id)
    except Conflict:
        # A Capsule can still be destroyed after its producer has gone.
        if not runs.is_destroy(run):
            raise
        last = runs.last_applied(db, capsule.id, RunRow.state_version_id.is_not(None))
        return last.dependency_snapshot_id if last else None
    if current == pins.of_run(db, run):
        return run.dependency_snapshot_id
    return pins.store(db, run.workspace_id, current)


def read(s: Services, run: RunRow, graph: ModuleGraph, module_name: str) -> Injected:
    @functools.cache
    def outputs_of(version_id: str) -> dict[str, msgspec.Raw]:
        with s.database.read() as db:
            version = db.get(StateVersionRow, version_id)
        return msgspec.json.decode(state.document(s.blobs, version), type=_Outputs).outputs

    with s.database.read() as db:
        pinned = [item for item in pins.of_run(db, run) if item.outputs or item.as_state]
    declared, found = {variable.name: variable for variable in graph.root.variables}, Injected()
    for item in pinned:
        variable = declared.get(item.variable)
        outputs = {
            name: _NULL if fingerprint == offered.NULL else outputs_of(item.state_version_id)[name]
            for name, fingerprint in item.outputs.items()
        }
        if item.as_state:
            name = f"states/{item.variable}.tfstate"
            document = codec.loads(empty_state()) | {"outputs": outputs}
            found.files[name] = SecretFile(codec.dumps(document).decode(), 0o400, None)
            if variable:
                found.values[item.variable] = posixpath.relpath(f"run/files/{name}", module_name)
        elif variable is None or (item.sensitive and not variable.is_marked):
            problem = "must be declared sensitive" if variable else "the module does not declare"
            raise Failure.of(
                "dependency_outputs_unavailable",
                f'A Dependency sets the variable "{item.variable}", which {problem}.',
                "Mend the module, or remove the Dependency.",
            )
        else:
            (output,) = outputs.values()
            found.values[item.variable] = codec.loads(bytes(output))["value"]
    return found
