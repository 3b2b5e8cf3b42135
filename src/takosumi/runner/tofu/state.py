"""Reading a state document. Attributes stay raw until they are needed: states can be large."""

import re
import uuid
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal

import msgspec

from takosumi.diffs.marks import Sensitive, Value, unmarked
from takosumi.runner.tofu.literals import quote
from takosumi.schemas import codec

Index = str | int | None
InstanceKey = tuple[str, str, str, Index]  # module, type, name, index
DEEPEST = 200


class Instance(msgspec.Struct):
    index_key: Index = None
    deposed: str | None = None
    status: str | None = None
    provider: str = ""  # here, and not on the resource, if the provider has `for_each`
    attributes: msgspec.Raw = msgspec.Raw(b"null")
    sensitive_attributes: list[list[dict[str, Any]]] | None = None

    def value(self) -> Value:
        value = codec.loads(bytes(self.attributes))
        if isinstance(value, dict):
            value = {name: _plain(item) for name, item in value.items()}
        for path in self.sensitive_attributes or []:
            value = _marked(value, path)
        return value


class Resource(msgspec.Struct):
    mode: str
    type: str
    name: str
    provider: str = ""
    module: str = ""
    instances: list[Instance] | None = None

    @property
    def provider_source(self) -> str | None:
        named = self.provider or next((item.provider for item in self.instances or []), "")
        found = re.search(r'provider\["([\w.:-]+/[\w-]+/[\w-]+)"\]', named)
        return found[1] if found else None

    def address(self, instance: Instance) -> str:
        key = instance.index_key
        index = "" if key is None else f"[{quote(key) if isinstance(key, str) else key}]"
        return ".".join(filter(None, [self.module, self.type, self.name])) + index


class OutputValue(msgspec.Struct):
    value: Any = None
    sensitive: bool = False


class State(msgspec.Struct):
    version: Literal[4] | None = None
    terraform_version: str = ""
    serial: int = 0
    lineage: str = ""
    outputs: dict[str, OutputValue] | None = None
    resources: list[Resource] | None = None

    def instances(self) -> Iterator[tuple[Resource, Instance]]:
        for resource in self.resources or []:
            yield from ((resource, instance) for instance in resource.instances or [])

    def managed(self) -> Iterator[tuple[Resource, Instance]]:
        return (found for found in self.instances() if found[0].mode == "managed")

    def objects(self) -> dict[tuple[str, str], tuple[Resource, Instance]]:
        """By address and deposed key."""
        return {(r.address(i), i.deposed or ""): (r, i) for r, i in self.managed()}

    @property
    def resource_count(self) -> int:
        return sum(1 for _ in self.managed())

    @property
    def providers(self) -> set[str]:
        sources = (resource.provider_source for resource in self.resources or [])
        return {s for s in sources if s and not s.startswith("terraform.io/builtin/")}


def _plain(value: Any) -> Any:
    """As a plan has it: a state keeps a value of a dynamic type beside that type."""
    is_wrapped = isinstance(value, dict) and value.keys() == {"value", "type"}
    return value["value"] if is_wrapped else value


def _marked(value: Value, path: list[dict[str, Any]]) -> Value:
    if not path or isinstance(value, Sensitive):
        return Sensitive(unmarked(value))
    key = _plain(path[0].get("value"))
    try:
        value[key] = _marked(value[key], path[1:])
    except (LookupError, TypeError):
        return Sensitive(value) if isinstance(value, list) else value  # a set has no indexes
    return value


_decoder = msgspec.json.Decoder(State, float_hook=Decimal)


def read_state(document: bytes | None, *, needs_lineage: bool = True) -> State:
    """Raises ValueError unless it is a whole state. No document is the empty state."""
    if document is None:
        return State()
    try:
        state = _decoder.decode(document)
    except (msgspec.MsgspecError, RecursionError, ArithmeticError) as error:
        raise ValueError(str(error)) from None
    if needs_lineage and not state.lineage:
        raise ValueError("it has no lineage")
    # An encrypted state shows its lineage and serial, and would read as an empty one.
    if needs_lineage and state.version is None:
        raise ValueError("it has no version")
    _require_recordable(state)
    return state


def _require_recordable(state: State) -> None:
    """Module code can write a state too. One that failed later would never end its Run."""
    if not 0 <= state.serial < 2**63 or "\0" in state.lineage:
        raise ValueError("its serial or lineage is not one that OpenTofu writes")
    if is_too_deep([output.value for output in (state.outputs or {}).values()]):
        raise ValueError("an Output is nested too deeply")


def is_too_deep(level: list[Any]) -> bool:
    """Whether any of these values is nested DEEPEST deep."""
    for _ in range(DEEPEST):
        nested = (value for value in level if isinstance(value, dict | list))
        level = [item for v in nested for item in (v.values() if isinstance(v, dict) else v)]
    return bool(level)


def empty_state() -> bytes:
    # OpenTofu takes a document for a state only if it names the version that wrote it.
    header = {"version": 4, "terraform_version": "1.6.0", "serial": 1}
    return codec.dumps(header | {"lineage": str(uuid.uuid4()), "outputs": {}, "resources": []})
