"""Giving a Run the producers' Outputs that are pinned for it."""

import functools
import posixpath
from dataclasses import dataclass, field
from typing import Any

import msgspec
import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure
from takosumi.ledger import runs, state
from takosumi.ledger.dependencies import pins
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.state import empty_state
from takosumi.runner.tofu.workdir import SecretFile
from takosumi.schemas import codec
from takosumi.workflows.services import Services


class _Outputs(msgspec.Struct):
    outputs: dict[str, msgspec.Raw] = {}


@dataclass
class Injected:
    values: dict[str, Any] = field(default_factory=dict)
    files: dict[str, SecretFile] = field(default_factory=dict)


def pin(db: Session, run: RunRow, capsule: CapsuleRow) -> str | None:
    """The id of the Run's dependency snapshot."""
    try:
        return pins.store(db, run.workspace_id, pins.current(db, capsule.id))
    except Conflict:
        # A Capsule can still be destroyed after its producer has gone.
        if not runs.is_destroy(run):
            raise
        wrote_state = RunRow.capsule_id == capsule.id, RunRow.state_version_id.is_not(None)
        last = db.first(sa.select(RunRow).where(*wrote_state).order_by(RunRow.id.desc()))
        return last.dependency_snapshot_id if last else None


def read(s: Services, run: RunRow, graph: ModuleGraph, module_name: str) -> Injected:
    @functools.cache
    def outputs_of(version_id: str) -> dict[str, msgspec.Raw]:
        with s.database.read() as db:
            version = db.get(StateVersionRow, version_id)
        return msgspec.json.decode(state.document(s.blobs, version), type=_Outputs).outputs

    with s.database.read() as db:
        pinned = pins.of_run(db, run)
    declared, found = {variable.name: variable for variable in graph.root.variables}, Injected()
    for item in pinned:
        variable = declared.get(item.variable)
        outputs = {name: outputs_of(item.state_version_id)[name] for name in item.outputs}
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
