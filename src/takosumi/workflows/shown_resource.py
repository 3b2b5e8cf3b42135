"""One resource of a Capsule's state, for anyone who may read its plans."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure, NotFound
from takosumi.base.locks import KeyedLocks
from takosumi.diffs.marks import Sensitive, Value, sensitive_parts, unmarked
from takosumi.ledger import access, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.state import secrets as remembered
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.diff.carried import with_marks_of
from takosumi.runner.diff.plans import whole
from takosumi.runner.masking import Masker, marked
from takosumi.runner.tofu import schema_marks
from takosumi.runner.tofu.lockfile import on_our_registry
from takosumi.runner.tofu.plan import read_plan
from takosumi.runner.tofu.state import Resource, read_state
from takosumi.schemas.diff import ShownResource
from takosumi.secrecy.net import Secret
from takosumi.workflows.execution import secrets
from takosumi.workflows.services import Services

_MOST_SCHEMAS, _MOST_PLANS = 8, 5
_schemas: dict[tuple[str, str], dict[str, schema_marks.Block]] = {}
_locks = KeyedLocks()


def _schema(s: Services, capsule: CapsuleRow, resource: Resource) -> schema_marks.Block:
    """Only of a provider that a plan of this Capsule has already been allowed."""
    source = on_our_registry(resource.provider_source or "")
    if (pin := capsule.provider_lock.get(source)) is None:
        message = f"The provider of {resource.type} is not known yet. Plan the Capsule first."
        raise Conflict(message, reason="schema_unavailable")
    with _locks.of("schemas"):
        if (key := (source, pin.version)) not in _schemas:
            try:
                providers = s.providers.install({source: ""}, {source: pin}, lambda: False)
                found = schema_marks.read(s.own_sandbox, source, providers, s.settings.scratch_dir)
            except Failure as failure:
                raise Conflict(str(failure), reason="schema_unavailable") from None
            if len(_schemas) == _MOST_SCHEMAS:
                del _schemas[next(iter(_schemas))]
            _schemas[key] = found
        return _schemas[key].get(resource.type) or schema_marks.Block()


def _with_all_marks(s: Services, capsule: CapsuleRow, resource: Resource, value: Value) -> Value:
    if resource.type != "terraform_data":
        return schema_marks.marked(value, _schema(s, capsule, resource))
    if isinstance(value, dict) and any(sensitive_parts(value.get("input"))):
        value["output"] = Sensitive(unmarked(value.get("output")))  # a copy, without the marks
    return value


def _plans_of(db: Session, version: StateVersionRow) -> list[str]:
    """Their JSON's blobs, newest first."""
    is_kept = RunRow.plan_digest.is_not(None), ~RunRow.plan_pruned
    is_its = RunRow.base_state_version_id == version.id
    found = runs.latest_plans(db, version.capsule_id, _MOST_PLANS, is_its, *is_kept)
    return [ref for run in found if (ref := db.get(PlanRow, run.id).json_ref)]


def _as_planned(s: Services, plans: list[str], address: str) -> tuple[Value, list[Secret]]:
    """Only a plan knows what the code marks, and one that removes the resource knows least."""
    found = None
    for ref in plans:
        known, document = secrets.kept_with_plan(s, ref)
        for item in read_plan(document).resource_changes:
            if item.deposed is None and (item.previous_address or item.address) == address:
                found = item.change.sides()[0], known.secrets
                if item.action not in ("delete", "forget"):
                    return found
    if found is None:
        raise Conflict(
            "This state was imported, pushed or edited, and only a plan can tell which of the "
            "resource's values are secret. Run `takosumi plan`, and try again.",
            reason="state_not_planned",
        )
    return found


def read(s: Services, caller: Caller, capsule_id: str, address: str) -> ShownResource:
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
        version = state.current(db, capsule)
        known = secrets.of_state(db, s, capsule, version) if version else []
        keys = secrets.address_masker(db, s, version)
        plans = None
        if version and remembered.of_apply(s.vault, version) is None:
            plans = _plans_of(db, version)
    parsed = read_state(state.document(s.blobs, version) if version else None)
    for resource, instance in parsed.managed():
        # By the masked address, so that a secret key cannot be guessed here.
        if instance.deposed is None and keys.address(resource.address(instance)) == address:
            value = instance.value()
            if plans is not None:
                planned, more = _as_planned(s, plans, resource.address(instance))
                value, known = with_marks_of(planned, value), [*known, *more]
            masker = Masker([*keys.secrets, *known, *marked.in_state(parsed)])
            value = _with_all_marks(s, capsule, resource, value)
            attributes = whole(resource.type, value, masker)
            return ShownResource(address=address, type=resource.type, attributes=attributes)
    raise NotFound("The state has no resource at that address. `takosumi state list` shows them.")
