"""A Capsule's Outputs after each successful apply. Sensitive ones stay in the state alone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import urlsplit

from jsonpointer import JsonPointer

from takosumi.base.database import Session
from takosumi.base.errors import Failure
from takosumi.base.ids import digest, new_id
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.schemas import codec
from takosumi.schemas.builds import OutputType, PublicOutput
from takosumi.schemas.common import Wire
from takosumi.schemas.state import Output, OutputFacts, WithheldReason
from takosumi.secrecy.credentials import find_credential

_MOST, _LARGEST, _IN_ALL = 128, 64 * 1024, 256 * 1024
_HOSTNAME = re.compile(r"(?=.{1,253}$)(\w([\w-]{0,61}\w)?\.)*\w([\w-]{0,61}\w)?\.?", re.ASCII)


class OutputValues(Wire):
    public_outputs: dict[str, Any]
    workspace_outputs: dict[str, Any]
    withheld: dict[str, Literal["sensitive", "too_large"]]
    withheld_reasons: dict[str, WithheldReason]

    def withhold(self, name: str, why: WithheldReason) -> None:
        self.withheld[name] = "too_large" if why.cause == "too_large" else "sensitive"
        self.withheld_reasons[name] = why


def types_of(value: Any) -> list[OutputType]:
    if isinstance(value, bool):
        return ["json", "boolean"]
    if not isinstance(value, str):
        return ["json", "number"] if isinstance(value, int | Decimal) else ["json"]
    found: list[OutputType] = ["json", "string"]
    if _HOSTNAME.fullmatch(value):
        found.append("hostname")
    with suppress(ValueError):
        if (url := urlsplit(value)).scheme in ("http", "https") and url.hostname:
            found.append("url")
    return found


def _publish(chosen: OutputValues, name: str, wanted: PublicOutput) -> None:
    value = chosen.workspace_outputs.get(wanted.output)
    if wanted.output not in chosen.workspace_outputs:
        why = chosen.withheld_reasons.get(wanted.output)
        problem = why.message if why else "is missing"
    elif wanted.sensitive or find_credential({wanted.output: value}, by_name=True):
        problem = "looks secret"
    elif wanted.type not in types_of(value):
        raise _unpublishable(name, wanted, f"is not a {wanted.type}")
    else:
        chosen.public_outputs[name] = value
        return
    if wanted.required:
        raise _unpublishable(name, wanted, problem)


def _unpublishable(name: str, wanted: PublicOutput, problem: str) -> Failure:
    return Failure.of(
        "output_allowlist_mismatch",
        f'outputAllowlist.{name} takes the Output "{wanted.output}", which {problem}.',
        "The resources and their state are kept. Mend the module or the allowlist and apply again.",
    )


def select(
    values: dict[str, Any], secret: dict[str, WithheldReason], allowlist: dict[str, PublicOutput]
) -> OutputValues:
    """What is left out is named, with the reason."""
    chosen = OutputValues(public_outputs={}, workspace_outputs={}, withheld={}, withheld_reasons={})
    room, public = _IN_ALL, {wanted.output for wanted in allowlist.values()}
    for name in sorted(values, key=lambda name: (name not in public, name)):
        size = len(codec.dumps(values[name]))
        if name in secret:
            chosen.withhold(name, secret[name])
        elif size > min(room, _LARGEST) or len(chosen.workspace_outputs) == _MOST:
            chosen.withhold(name, WithheldReason(cause="too_large"))
        else:
            chosen.workspace_outputs[name], room = values[name], room - size
    for name, wanted in allowlist.items():
        _publish(chosen, name, wanted)
    return chosen


def add(
    db: Session,
    vault: Vault,
    version: StateVersionRow,
    chosen: OutputValues,
    values: dict[str, Any],
) -> OutputRow:
    output_id = new_id("out")
    facts = {
        name: OutputFacts(
            fingerprint=vault.fingerprint([version.capsule_id, value]),
            sensitive=chosen.withheld.get(name) == "sensitive",
            why=why.message if (why := chosen.withheld_reasons.get(name)) else None,
            types=types_of(value),
        )
        for name, value in values.items()
    }
    output = db.insert(
        OutputRow,
        id=output_id,
        workspace_id=version.workspace_id,
        capsule_id=version.capsule_id,
        state_generation=version.generation,
        state_version_id=version.id,
        output_digest=digest(codec.canonical(chosen)),
        sealed_values=vault.seal(chosen, output_id),
        facts=facts,
    )
    db.update(CapsuleRow, version.capsule_id, output_id=output_id)
    return output


def _differences(old: Any, new: Any, *path: str | int) -> Iterator[str]:
    """They hold only keys of `old`, since the new value may be a secret. "-" is any other key."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from _differences(old[key], new[key], *path, key)
            else:
                yield JsonPointer.from_parts([*path, key]).path
        if new.keys() - old.keys():
            yield JsonPointer.from_parts([*path, "-"]).path
    elif codec.canonical(old) != codec.canonical(new):
        yield JsonPointer.from_parts(path).path


def record_unfinished(
    db: Session, vault: Vault, version: StateVersionRow, values: dict[str, Any]
) -> None:
    """A partial state publishes no Outputs, but it shows which of the last ones no longer hold."""
    if output := db.find(OutputRow, db.get(CapsuleRow, version.capsule_id).output_id):
        old = view(vault, output).workspace_outputs
        # A destroy drops the Outputs first. That means nothing until a resource has gone too.
        had = db.get(StateVersionRow, output.state_version_id).resource_count
        new = (old if version.resource_count >= had else {}) | values
        db.update(OutputRow, output.id, outdated=list(_differences(old, new)) or None)


def still_holds(output: OutputRow, name: str, pointer: str) -> bool:
    place = f"{JsonPointer.from_parts([name]).path}{pointer}/"
    changed = (f"{other}/" for other in output.outdated or [])
    return not any(place.startswith(other) or other.startswith(place) for other in changed)


def view(vault: Vault, output: OutputRow) -> Output:
    found = Output.of(output, **vault.open(output.sealed_values, output.id))
    for name, cause in found.withheld.items():  # format 1 has no more than this
        found.withheld_reasons.setdefault(name, WithheldReason(cause=cause))
    return found


def current(db: Session, caller: Caller, vault: Vault, capsule_id: str) -> Output | None:
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    output = db.find(OutputRow, capsule.output_id)
    return view(vault, output) if output else None
