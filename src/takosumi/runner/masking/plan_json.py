"""`tofu show -json PLAN` without what a masked diff would hide. What is sensitive becomes null."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from takosumi.diffs.marks import Sensitive, Value, child, items
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import ShownPlan, read_plan
from takosumi.schemas import codec
from takosumi.secrecy import names
from takosumi.secrecy.credentials import leaves

Json = dict[str, Any]


def resources_in(module: Json) -> Iterator[Json]:
    yield from module.get("resources", [])
    for inner in module.get("child_modules", []):
        yield from resources_in(inner)


def _texts(value: Any) -> set[str]:
    found = (leaf for _, leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool))
    return set(map(str, found)) - {""}


def _marks(value: Value) -> Any:
    if isinstance(value, Sensitive):
        return True
    return {key: marks for key, inner in items(value) if (marks := _marks(inner))}


class _Remover:
    def __init__(self) -> None:
        self.removed: set[str] = set()  # the code may spell the same values out

    def remove(self, holder: Any, key: Any, marks: list[Any]) -> None:
        """One side's mark hides both, as in the diff."""
        if (value := child(holder, key)) is None:
            return
        if any(mark is True for mark in marks):
            self.removed |= _texts(value)
            holder[key] = None
        elif marks := list(filter(None, marks)):
            for step, _ in items(value):
                self.remove(value, step, [child(mark, step) for mark in marks])

    def old_values(self, plan: Json, shown: ShownPlan) -> None:
        """Those that only a new value's marks show to be secret."""
        state = plan.get("prior_state", {}).get("values", {}).get("root_module", {})
        prior = {(it["address"], it.get("deposed_key")): it for it in resources_in(state)}
        written = (*plan.get("resource_changes", []), *plan.get("resource_drift", []))
        for raw, item in zip(written, shown.resources, strict=True):
            if item.change.is_marked:
                before, after = map(_marks, item.change.sides())
                self.remove(raw["change"], "before", [before])
                if item.change.then:
                    self.remove(raw["change"], "after", [after])
                    continue
                for address in filter(None, {item.address, item.previous_address}):
                    self.remove(prior.get((address, item.deposed)), "values", [before])

    def values(self, plan: Json) -> None:
        places: dict[str, list[tuple[Json, str]]] = defaultdict(list)
        marks: dict[str, list[Any]] = defaultdict(list)
        mirrors = set()  # their `output` is their `input`, without its marks
        for item in (*plan.get("resource_changes", []), *plan.get("resource_drift", [])):
            for address in filter(None, {item["address"], item.get("previous_address")}):
                for side in ("before", "after"):
                    places[address].append((item["change"], side))
                    marks[address].append(item["change"].get(f"{side}_sensitive"))
            mirrors |= {item["address"]} if item["type"] == "terraform_data" else set()
        for name, change in plan.get("output_changes", {}).items():
            for side in ("before", "after"):
                places[name].append((change, side))
                marks[name].append(change.get(f"{side}_sensitive"))
        for state in (
            plan.get("planned_values", {}),
            plan.get("prior_state", {}).get("values", {}),
        ):
            for item in resources_in(state.get("root_module", {})):
                places[item["address"]].append((item, "values"))
                marks[item["address"]].append(item.get("sensitive_values"))
                mirrors |= {item["address"]} if item["type"] == "terraform_data" else set()
            for name, output in state.get("outputs", {}).items():
                places[name].append((output, "value"))
                marks[name].append(output.get("sensitive"))
        for address in mirrors:
            marks[address] += [{"output": child(mark, "input")} for mark in marks[address]]
        for address, found in places.items():
            for holder, key in found:
                self.remove(holder, key, marks[address])

    def declared(self, module: Json, given: Json) -> None:
        """`given` has what sets each of its variables: values, or a call's expressions."""
        for name, variable in module.get("variables", {}).items():
            if variable.get("sensitive") or variable.get("ephemeral"):
                self.remove(variable, "default", [True])
                for key in ("value", "constant_value"):
                    self.remove(given.get(name), key, [True])
        for output in module.get("outputs", {}).values():
            self.remove(output.get("expression"), "constant_value", [output.get("sensitive")])
        for call in module.get("module_calls", {}).values():
            self.declared(call.get("module", {}), call.get("expressions", {}))

    def copies(self, node: Any, name: Any = "") -> None:
        """In the code and the variables, where nothing is marked."""
        for key, inner in items(node):
            if key in ("constant_value", "default", "value") and not child(inner, "references"):
                is_named = isinstance(name, str) and names.meaning(name) == "credential"
                if is_named or _texts(inner) & self.removed:
                    node[key] = None
                    continue
            self.copies(inner, key)


def without_secrets(document: bytes, masker: Masker, secret_variables: set[str]) -> bytes:
    plan, remover = codec.loads(document), _Remover()
    code, variables = plan.get("configuration", {}), plan.get("variables", {})
    remover.old_values(plan, read_plan(document))
    remover.values(plan)
    remover.declared(code.get("root_module", {}), variables)
    for name in secret_variables:
        remover.remove(variables.get(name), "value", [True])
    remover.copies([code, variables])
    return codec.dumps({key: masker.value(part) for key, part in plan.items()})
