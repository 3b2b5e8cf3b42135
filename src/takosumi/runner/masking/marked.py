"""The secrets that a plan or a state holds."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from takosumi.diffs import marks
from takosumi.diffs.marks import Value
from takosumi.runner.tofu.plan import SPELLINGS, ShownPlan
from takosumi.runner.tofu.state import State
from takosumi.schemas import codec
from takosumi.secrecy import names, net
from takosumi.secrecy.net import Secret

_attributes = msgspec.json.Decoder(dict[str, msgspec.Raw] | None)
_LONGEST_IDENTIFIER = 2048


def _identifiers(resource_type: str, attributes: msgspec.Raw, marked: Container[Any]) -> set[str]:
    if resource_type in SPELLINGS:  # its id is its result
        return set()
    return {
        msgspec.json.decode(raw)
        for name, raw in (_attributes.decode(attributes) or {}).items()
        if names.identifies(name) and name not in marked and len(raw) <= _LONGEST_IDENTIFIER
        if bytes(raw).startswith(b'"')
    }


def identifiers_in(state: State) -> set[str]:
    """The ids, names and addresses that its resources hold without a mark."""
    found = set[str]()
    for resource, instance in state.instances():
        marked = [path[0].get("value") for path in instance.sensitive_attributes or [] if path]
        found |= _identifiers(resource.type, instance.attributes, marked)
    return found


def _of_resource(kind: str, name: str, value: Value, public: Container[str]) -> Iterator[Secret]:
    for path, part in marks.sensitive_parts(value):
        keys = [key for key in path if isinstance(key, str)]
        # `random_password.result` is a password, and `aws_ssm_parameter.value` may be anything.
        said: Any = marks.known(part)
        for key in reversed([kind] if keys == ["result"] else keys):
            said = {key: said}
        yield from net.of_marked("attribute", ".".join([kind, name, *keys[:1]]), said, public)


def _of_output(name: str, value: Value, public: Container[str]) -> Iterable[Secret]:
    if isinstance(value, marks.Sensitive):
        return net.of_marked("output", name, {name: marks.known(value)}, public)
    return net.of_plain_output(name, marks.known(value), public)


def _respelled(secrets: list[Secret], resources: Iterable[tuple[str, msgspec.Raw]]) -> list[Secret]:
    """If the `hex` of a `random_id` is secret, so is its `dec`, with or without the prefix."""
    by_text, found = {secret.text: secret for secret in secrets}, list[Secret]()
    for kind, raw in resources:
        if by_text and kind in SPELLINGS:
            attributes = codec.loads(bytes(raw))
            prefix = str(marks.child(attributes, "prefix") or "")
            values = (marks.child(attributes, name) for name in SPELLINGS[kind])
            texts = {
                t for it in values if isinstance(it, str) for t in (it, it.removeprefix(prefix))
            }
            if secret := next((by_text[text] for text in sorted(texts) if text in by_text), None):
                found += [replace(secret, text=text) for text in sorted(texts - by_text.keys())]
    return found


def in_state(state: State, identifiers: Container[str] | None = None) -> list[Secret]:
    """Raises ValueError if its attributes are malformed."""
    public, found = identifiers_in(state) if identifiers is None else identifiers, list[Secret]()
    for resource, instance in state.instances():
        if instance.sensitive_attributes:
            found += _of_resource(resource.type, resource.name, instance.value(), public)
    for name, output in (state.outputs or {}).items():
        found += _of_output(name, marks.with_marks(output.value, output.sensitive), public)
    return found + _respelled(found, ((r.type, it.attributes) for r, it in state.instances()))


def in_plan(plan: ShownPlan, identifiers: set[str]) -> list[Secret]:
    """`identifiers` are those of the state that it starts from."""
    public, found = set(identifiers), list[Secret]()
    for item in plan.resources:
        marked = [key for key, mark in marks.items(item.change.after_sensitive) if mark is True]
        public |= _identifiers(item.type, item.change.after, marked)
    for data in plan.marked_data:
        sensitive = codec.loads(bytes(data.sensitive_values))
        marked = [key for key, mark in marks.items(sensitive) if mark is True]
        public |= _identifiers(data.type, data.values, marked)
        value = marks.with_marks(codec.loads(bytes(data.values)), sensitive)
        found += _of_resource(data.type, data.name, value, public)
    for item in plan.resources:
        for side in item.change.sides() if item.change.is_marked else ():
            found += _of_resource(item.type, item.name, side, public)
    for name, change in plan.output_changes.items():
        for side in change.sides():
            found += _of_output(name, side, public)
    sides = ((it.type, raw) for it in plan.resources for raw in (it.change.before, it.change.after))
    return found + _respelled(found, sides)
