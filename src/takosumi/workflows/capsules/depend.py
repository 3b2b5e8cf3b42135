"""Adding and removing a Dependency."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, capsules, dependencies
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.dependencies import shares
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.dependencies import DependencyRow
from takosumi.ledger.tables.state import OutputRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.dependencies import Dependency, DependencyCreate, OutputMapping
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module

_SYNC_FIRST = "If a newer commit adds it, sync the Source first."


def _modules(s: Services, capsule: CapsuleRow) -> list[ModuleGraph]:
    """The deployed one and the newest: a Dependency is often added for a commit still to apply."""
    with s.database.read() as db:
        path = configs.settings_of(db, capsule).module_path
        both = plan.deployed_snapshot(db, capsule), plan.next_snapshot(db, capsule)
    distinct = {snapshots.content_id(snapshot): snapshot for snapshot in both}
    return [read_module(s, snapshot, path) for snapshot in distinct.values()]


def _declared(graphs: list[ModuleGraph], *, outputs: bool) -> dict[str, bool] | None:
    """Each name, and whether it is sensitive in the newest that has it. None if one is broken."""
    if not all(graph.complete for graph in graphs):
        return None
    if outputs:
        return {item.name: bool(item.sensitive) for graph in graphs for item in graph.root.outputs}
    return {item.name: item.is_marked for graph in graphs for item in graph.root.variables}


def _offered(s: Services, workspace_id: str, request: DependencyCreate) -> dict[str, bool] | None:
    with s.database.read() as db:
        producer = db.find(CapsuleRow, request.producer_capsule_id)
        if request.visibility == "cross_workspace":
            shared = shares.shared_with(db, workspace_id, request.producer_capsule_id)
            if all(item.output in shared for item in request.outputs.values()):
                return {name: entry.sensitive for name, entry in shared.items()}
            return None  # the ledger refuses it, as it does the next
        if not producer or producer.workspace_id != workspace_id or producer.status == "destroyed":
            return None
        output = db.find(OutputRow, producer.output_id)
    declared = _declared(_modules(s, producer), outputs=True)
    withheld = {name for name, fact in output.facts.items() if fact.sensitive} if output else set()
    return declared and {name: marked or name in withheld for name, marked in declared.items()}


def _misfit(
    mapping: OutputMapping,
    outputs: dict[str, bool] | None,
    variables: dict[str, bool] | None,
    is_shared: bool,
) -> str | None:
    if outputs is not None and mapping.output not in outputs and mapping.required:
        known = ", ".join(sorted(outputs)[:20]) or "none"
        return f'The producer has no Output "{mapping.output}". It has: {known}. {_SYNC_FIRST}'
    if variables is not None and mapping.to not in variables:
        return f'The module declares no variable "{mapping.to}". {_SYNC_FIRST}'
    if not (outputs and outputs.get(mapping.output)):
        return None
    if variables is not None and not variables[mapping.to]:
        return (
            f'The Output "{mapping.output}" is sensitive, and the variable "{mapping.to}" is not. '
            "Declare the variable with `sensitive = true`."
        )
    if mapping.required and not (mapping.sensitive or is_shared):
        return (
            f'The Output "{mapping.output}" is sensitive. Mark its mapping sensitive (--sensitive).'
        )
    return None


def require_fit(
    s: Services, workspace_id: str, consumer: list[ModuleGraph], request: DependencyCreate
) -> None:
    """Refuses now what every plan would fail on."""
    outputs, variables = _offered(s, workspace_id, request), _declared(consumer, outputs=False)
    for mapping in request.outputs.values():
        if cause := _misfit(mapping, outputs, variables, request.visibility == "cross_workspace"):
            raise Conflict(cause, reason="dependency_outputs_unavailable")


def add(s: Services, caller: Caller, capsule_id: str, request: DependencyCreate) -> Dependency:
    with s.database.read() as db:
        consumer = access.load(db, caller, Action.WRITE, CapsuleRow, capsule_id)
        capsules.require_live(consumer)
    try:
        require_fit(s, consumer.workspace_id, _modules(s, consumer), request)
        misfit = None
    except Conflict as refusal:
        misfit = refusal
    with s.database.write() as db:
        consumer = capsules.lock(db, caller, capsule_id)
        capsules.require_live(consumer)
        capsules.require_idle(consumer)
        added = dependencies.add(db, caller.account_id, consumer, request)
        if misfit:  # after the ledger's own refusals, which come nearer the cause
            raise misfit
        return Dependency.of(added)


def remove(db: Session, caller: Caller, dependency_id: str) -> None:
    dependency = access.load(db, caller, Action.WRITE, DependencyRow, dependency_id)
    capsules.require_idle(capsules.lock(db, caller, dependency.consumer_capsule_id))
    dependencies.remove(db, caller.account_id, dependency)
