"""One resource of a Capsule's state, for anyone who may read its plans."""

from takosumi.base.errors import Conflict, Failure, NotFound
from takosumi.base.locks import KeyedLocks
from takosumi.ledger import access, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.runner.diff.plans import whole
from takosumi.runner.masking import Masker, marked
from takosumi.runner.tofu import schema_marks
from takosumi.runner.tofu.lockfile import on_our_registry
from takosumi.runner.tofu.marks import Sensitive, Value, sensitive_parts, unmarked
from takosumi.runner.tofu.state import Resource, read_state
from takosumi.schemas.diff import ShownResource
from takosumi.workflows.execution import secrets
from takosumi.workflows.services import Services

_MOST_SCHEMAS = 8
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


def read(s: Services, caller: Caller, capsule_id: str, address: str) -> ShownResource:
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
        version = state.current(db, capsule)
        known = secrets.of_state(db, s, capsule, version) if version else []
        keys = secrets.address_masker(db, s, version)
    parsed = read_state(state.document(s.blobs, version) if version else None)
    for resource, instance in parsed.managed():
        # By the masked address, so that a secret key cannot be guessed here.
        if instance.deposed is None and keys.address(resource.address(instance)) == address:
            masker = Masker([*keys.secrets, *known, *marked.in_state(parsed)])
            value = _with_all_marks(s, capsule, resource, instance.value())
            attributes = whole(resource.type, value, masker)
            return ShownResource(address=address, type=resource.type, attributes=attributes)
    raise NotFound("The state has no resource at that address. `takosumi state list` shows them.")
