"""What a Workspace file asks for one Capsule, by ids, and how that differs from what there is."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from takosumi.cli.estate.document import Document, Place
from takosumi.cli.estate.live import Deployed, Live
from takosumi.schemas import codec
from takosumi.schemas.capsules import DEFAULT_RUNNER, CapsuleExtras
from takosumi.schemas.consumed import named
from takosumi.schemas.modules import InstallModule
from takosumi.schemas.workspace_file import CapsuleEntry, DependencyEntry, MappingEntry, Values

_SETTINGS = (
    *("module", "tofu_workspace", "var_files", "opentofu_version", "parallelism", "runner_id"),
    *("environment_connections", *CapsuleExtras.model_fields),
)
_IF_GIVEN = ("former_state", "endpoint", "manifest_use")


@dataclass(frozen=True)
class Wanted:
    live: Live
    document: Document

    def connection_id(self, name: str, place: Place) -> str:
        found = self.live.named(name)
        if len(found) != 1:
            ids = ", ".join(it.id for it in found)
            cause = f'"{name}" could be any of these, so give its id: {ids}.'
            missing = f'There is no Connection "{name}". Make it with `takosumi connection add`.'
            raise self.document.error(place, cause if found else missing)
        return found[0].id

    def _name(self, name: str, place: Place) -> str:
        return self.live.connection_name(self.connection_id(name, place))

    def producer(self, entry: CapsuleEntry, number: int) -> CapsuleEntry | str:
        """An entry, or else a Capsule's id. A bare name means its own environment first."""
        name = entry.dependencies[number].producer
        if name.startswith("cap_"):
            return name
        listed = [(it.name, it.label, it) for it in self.document.file.capsules]
        others = [(c.name, f"{c.name}@{c.environment}", c.id) for c in self.live.capsules.values()]
        for choices in (listed, others):
            found = [
                it for _, label, it in choices if label in (name, f"{name}@{entry.environment}")
            ]
            if len(found := found or [it for bare, _, it in choices if bare == name]) == 1:
                return found[0]
        place = self.document.place_of(entry, "dependencies", number, "producer")
        raise self.document.error(
            place, f'No one Capsule here or in the file is "{name}". Write NAME@ENVIRONMENT.'
        )

    def producer_id(self, entry: CapsuleEntry, number: int) -> str | None:
        """None while it is not installed."""
        found = self.producer(entry, number)
        return found if isinstance(found, str) else getattr(self.live.find(found), "id", None)

    def offering(self, entry: CapsuleEntry) -> Iterator[CapsuleEntry]:
        """The other entries whose Interfaces it names."""
        others = [it for it in self.document.file.capsules if it is not entry]
        for owner in (text.rsplit("/", 1)[0] for text in entry.interfaces.values()):
            own = (owner, f"{owner}@{entry.environment}")
            if entry.label not in own:
                exact = [it for it in others if it.label in own]
                yield from exact or [it for it in others if it.name == owner]

    def layers(self) -> list[list[CapsuleEntry]]:
        """Producers first. Of two that read each other's former state, either goes first."""
        entries = self.document.file.capsules
        numbers = {id(entry): number for number, entry in enumerate(entries)}
        needs: dict[int, dict[int, bool]] = {number: {} for number in range(len(entries))}
        for number, entry in enumerate(entries):
            needs[number] = {numbers[id(other)]: False for other in self.offering(entry)}
            for place, dependency in enumerate(entry.dependencies):
                if (other := numbers.get(id(self.producer(entry, place)))) is not None:
                    needs[number][other] = (
                        needs[number].get(other, False) or not dependency.former_state
                    )
        while True:
            try:
                (sorter := TopologicalSorter(needs)).prepare()
                break
            except CycleError as error:
                cycle = error.args[1]
                loose = [(a, b) for a, b in pairwise(cycle) if not needs[b][a]]
                if not loose:
                    names = " -> ".join(entries[number].label for number in cycle)
                    raise self.document.error(
                        ("capsules", cycle[0], "dependencies"), f"This is a cycle: {names}."
                    ) from None
                del needs[loose[0][1]][loose[0][0]]
        found = []
        while ready := sorted(sorter.get_ready()):
            found.append([entries[number] for number in ready])
            sorter.done(*ready)
        return found

    def whole(self, entry: CapsuleEntry, module: InstallModule | None) -> CapsuleEntry:
        """With those of its environment's values that fit, and spelled as an export would."""
        at, shared = (
            self.document.place_of,
            self.document.file.environments.get(entry.environment, Values()),
        )
        declared = {variable.name: variable for variable in module.variables} if module else {}
        set_otherwise = {*entry.variables, *entry.secret_variables}
        set_otherwise |= {name for need in entry.dependencies for name in need.outputs}

        def fitting(values: dict[str, Any]) -> dict[str, Any]:
            return {
                k: v
                for k, v in values.items()
                if k not in set_otherwise and (k in declared or not module)
            }

        plain, secret = (
            fitting(shared.variables) | entry.variables,
            fitting(shared.secret_variables) | entry.secret_variables,
        )
        for name in (name for name in plain.keys() & declared.keys() if declared[name].is_marked):
            if plain[name] not in (None, ""):
                message = f'The module marks "{name}" as sensitive. Move it to secretVariables.'
                raise self.document.error(at(entry, "variables", name), message)
        for name, (held, _, key) in (
            (n, text.rpartition(":")) for n, text in secret.items() if text
        ):
            secret[name] = f"{self._name(held, at(entry, 'secretVariables', name))}:{key}"
        labels = (
            [need.label for need in module.provider_requirements]
            if module
            else [*shared.connections]
        )
        bound, named = {}, shared.connections | entry.connections
        for label in dict.fromkeys([*labels, *entry.connections]):
            # An environment's `aws` serves each alias too.
            key = label if label in named else label.partition(".")[0]
            if chosen := named.get(label) or shared.connections.get(key):
                bound[label] = self._name(chosen, at(entry, "connections", key))
        free = [
            self._name(n, at(entry, "environmentConnections"))
            for n in entry.environment_connections
        ]
        changes: dict[str, Any] = {
            "variables": plain,
            "secret_variables": secret,
            "connections": bound,
            "environment_connections": free,
            "tofu_workspace": None if entry.tofu_workspace == "default" else entry.tofu_workspace,
            "opentofu_version": None
            if entry.opentofu_version == "default"
            else entry.opentofu_version,
            "parallelism": entry.parallelism or None,
            "runner_id": None if entry.runner_id == DEFAULT_RUNNER else entry.runner_id,
            "ref": entry.ref or self.document.file.sources[entry.source].ref,
            "dependencies": [self._dependency(entry, n) for n in range(len(entry.dependencies))],
        }
        return entry.model_copy(update=changes)

    def _dependency(self, entry: CapsuleEntry, number: int) -> DependencyEntry:
        given, id = entry.dependencies[number], self.producer_id(entry, number)
        maps = bool(given.outputs) or given.mode == "remote_state"
        if maps == given.former_state or (maps and given.sensitive):
            message = "A Dependency has outputs, or formerState. Only the second takes `sensitive`."
            raise self.document.error(
                self.document.place_of(entry, "dependencies", number), message
            )
        outputs = {
            name: it.output
            if isinstance(it, MappingEntry)
            and it == MappingEntry.model_validate({"from": it.output})
            else it
            for name, it in given.outputs.items()
        }
        producer = self.live.capsule_name(id) if id else given.producer
        return given.model_copy(update={"producer": producer, "outputs": outputs})


def declared_dependencies(entry: CapsuleEntry) -> dict[bytes, DependencyEntry]:
    """Reading a former state follows from the code. Only consent to secrets is declared."""
    chosen = (it for it in entry.dependencies if it.sensitive or not it.former_state)
    return {codec.canonical(it): it for it in chosen}


def _shown(value: Any) -> str:
    return codec.dumps(value).decode() if value not in (None, [], {}) else "nothing"


def new_choices(entry: CapsuleEntry, found: Deployed) -> dict[str, str]:
    """Those of its `interfaces` that do not name what the Capsule calls already."""
    held = {use.key: [use.chosen] for use in found.consumed if use.chosen and use.available}
    return {
        alias: text
        for alias, text in entry.interfaces.items()
        if not named(text, entry.environment, held.get(alias, []))
    }


def configuration_changes(old: CapsuleEntry, new: CapsuleEntry, found: Deployed) -> Iterator[str]:
    if new.ref != found.ref:
        yield f"ref: {found.ref} -> {new.ref}"
    for name in (*_SETTINGS, *(name for name in _IF_GIVEN if getattr(new, name) is not None)):
        before, after = (getattr(entry, name) or None for entry in (old, new))
        if codec.canonical(before) != codec.canonical(after):
            yield f"{CapsuleEntry.model_fields[name].alias}: {_shown(before)} -> {_shown(after)}"
    for alias, text in new_choices(new, found).items():
        yield f"interfaces.{alias}: {old.interfaces.get(alias, 'nothing')} -> {text}"
    kept = {
        k: old.secret_variables.get(k, "(a new secret)")
        for k, v in new.secret_variables.items()
        if not v
    }
    new = new.model_copy(update={"secret_variables": new.secret_variables | kept})
    for part in ("variables", "secret_variables", "connections"):
        before, after = getattr(old, part), getattr(new, part)
        for key in sorted(before.keys() | after.keys()):
            was, now = (
                codec.canonical(it[key]).decode() if key in it else "nothing"
                for it in (before, after)
            )
            if was != now:
                yield f"{CapsuleEntry.model_fields[part].alias}.{key}: {was} -> {now}"


def other_changes(old: CapsuleEntry, new: CapsuleEntry) -> Iterator[str]:
    before, after = declared_dependencies(old), declared_dependencies(new)
    for sign, these, those in (("-", before, after), ("+", after, before)):
        for it in (these[key] for key in these if key not in those):
            what = ", ".join(it.outputs) or (
                "its state, with sensitive Outputs" if it.sensitive else "its state"
            )
            yield f"{sign} Dependency on {it.producer}: {what}"
    if old.auto_update != new.auto_update:
        yield f"autoUpdate: {_shown(old.auto_update)} -> {_shown(new.auto_update)}"
