"""Giving a Run the producers' Outputs that are pinned for it."""

import functools
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure, NotFound
from takosumi.ledger import access, pull_requests, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.dependencies import former_states, offered, pins
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import DependencyPin, StateRead
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu import places, remote_state
from takosumi.runner.tofu.state import empty_state
from takosumi.runner.tofu.workdir import SecretFile
from takosumi.schemas import codec
from takosumi.schemas.selection import full_name
from takosumi.secrecy import net
from takosumi.secrecy.net import Secret
from takosumi.workflows.services import Services

_NULL = msgspec.Raw(b'{"value": null}')


class _Outputs(msgspec.Struct):
    outputs: dict[str, msgspec.Raw] = {}


@dataclass
class Injected:
    values: dict[str, Any] = field(default_factory=dict)
    files: dict[str, SecretFile] = field(default_factory=dict)
    secrets: list[Secret] = field(default_factory=list)
    reads: list[StateRead] = field(default_factory=list)
    undeclared: list[str] = field(default_factory=list)  # variables that a trial goes without
    unknown: list[str] = field(default_factory=list)  # Outputs that are known only after apply
    withheld: dict[str, list[Secret]] = field(default_factory=dict)  # by Output
    is_redirected: bool = False  # its terraform_remote_state blocks must be


def pin(db: Session, run: RunRow, capsule: CapsuleRow, found: former_states.Reads) -> str | None:
    """The id of the Run's dependency snapshot. `found` are places that its code has named."""
    own, last = pins.of_run(db, run), []
    planned = pull_requests.planned_outputs(db, run.pull_request.id) if run.pull_request else {}
    # A Capsule can still be destroyed after its producer has gone.
    if runs.is_destroy(run):
        applied = runs.last_applied(db, capsule.id, RunRow.state_version_id.is_not(None))
        last = pins.of_run(db, applied) if applied else []
    try:
        current = pins.declared(db, capsule.id, planned)
    except Conflict:
        if not runs.is_destroy(run):
            raise
        current = [item for item in last if not item.read]
    reads = (capsule.state_reads or {}) | former_states.reads_of([*last, *own]) | found
    earlier = {item.variable: item for item in last}
    for item in former_states.pins(db, capsule, reads, planned):
        current.append(
            earlier.get(item.variable, item) if item.read and item.read.problem else item
        )
    return (
        run.dependency_snapshot_id if current == own else pins.store(db, run.workspace_id, current)
    )


def _state_file(outputs: Mapping[str, msgspec.Raw]) -> SecretFile:
    document = codec.loads(empty_state()) | {"outputs": outputs}
    return SecretFile(codec.dumps(document).decode(), 0o400, None)


def outputs_in(
    s: Services, version_id: str, planned_ref: str | None = None
) -> dict[str, msgspec.Raw]:
    """As a state holds them."""
    if planned_ref:
        return msgspec.json.decode(s.blobs.read(planned_ref), type=_Outputs).outputs
    with s.database.read() as db:
        version = db.get(StateVersionRow, version_id)
    return msgspec.json.decode(state.document(s.blobs, version), type=_Outputs).outputs


def as_remote_state(s: Services, caller: Caller, capsule_id: str) -> bytes:
    """For a stack elsewhere: the Outputs that are not sensitive, and no resources."""
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
        output = db.find(OutputRow, capsule.output_id) if capsule.status != "destroyed" else None
    if output is None:
        raise NotFound(
            f'"{full_name(capsule)}" has no Outputs: it is not applied yet, or has ended.'
        )
    found = outputs_in(s, output.state_version_id)
    plain = {name: found[name] for name, fact in output.facts.items() if not fact.sensitive}
    return _state_file(plain).content.encode()


def _readable(s: Services, item: DependencyPin, read: StateRead, into: Injected) -> SecretFile:
    """OpenTofu drops an Output's mark here, so what is sensitive is masked by its value."""
    chosen = {}
    for name, raw in outputs_in(s, item.state_version_id, item.planned_ref).items():
        output = codec.loads(bytes(raw))
        value, is_marked = output["value"], bool(output.get("sensitive"))
        secrets = net.of_variable(name, value, marked=False, given_as_secret=is_marked)
        is_plain = not (is_marked or secrets) if read.is_raw else name in item.outputs
        if is_plain or item.sensitive:
            chosen[name] = raw
            into.secrets += secrets if item.sensitive else []
        else:
            into.secrets += secrets  # its state may hold them from before it moved in
            into.withheld[name] = secrets
            read.withheld += [name] if read.is_raw else []
    return _state_file(chosen)


def _redirect(
    s: Services, run: RunRow, pinned: list[DependencyPin], module_name: str, into: Injected
) -> None:
    with s.database.read() as db:
        watched = set(map(places.backend_of, former_states.places(db, run.workspace_id)))
    # Its producer may move in later. But while none has, no apply need stop to ask.
    watched |= places.SHARED_BACKENDS if watched or not run.applied_by else set()
    routes = dict.fromkeys(watched, remote_state.ASK)
    for item in pinned:
        if (read := item.read) is None:
            continue
        into.reads.append(read)
        file = _readable(s, item, read, into) if item.state_version_id or item.planned_ref else None
        for spelling in read.spellings:
            routes[spelling] = remote_state.ASK if read.problem else remote_state.AS_WRITTEN
            if file:
                into.files[name := remote_state.file_name(spelling)] = file
                routes[spelling] = _from(module_name, name)
    into.is_redirected = any(routes.values())
    into.files[remote_state.ROUTES] = SecretFile(codec.dumps(routes).decode(), 0o400, None)


def _from(module_name: str, name: str) -> str:
    return posixpath.relpath(f"run/files/{name}", module_name)


def read(s: Services, run: RunRow, graph: ModuleGraph, module_name: str) -> Injected:
    outputs_of = functools.cache(functools.partial(outputs_in, s))
    with s.database.read() as db:
        pinned = pins.of_run(db, run)
    declared, found = {variable.name: variable for variable in graph.root.variables}, Injected()
    found.unknown = sorted({name for item in pinned for name in item.unknown})
    if remote_state.folders(graph):
        _redirect(s, run, pinned, module_name, found)
    for item in (it for it in pinned if (it.outputs or it.as_state) and not it.read):
        variable = declared.get(item.variable)
        where = item.state_version_id, item.planned_ref
        outputs = {
            name: _NULL if fingerprint == offered.NULL else outputs_of(*where)[name]
            for name, fingerprint in item.outputs.items()
        }
        if item.as_state:
            found.files[name := f"states/{item.variable}.tfstate"] = _state_file(outputs)
            if variable:
                found.values[item.variable] = _from(module_name, name)
        elif variable is None and kinds.of(run).is_trial:
            found.undeclared.append(item.variable)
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
