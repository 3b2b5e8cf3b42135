"""What an Interface or a Binding may hold."""

from typing import Any

from takosumi.base.errors import Invalid
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import BindingProposal
from takosumi.secrecy.credentials import find_credential, leaves

_LARGEST_SPEC, _DEEPEST = 256 * 1024, 32


def refuse_secrets(**parts: Any) -> None:
    if place := find_credential(parts, by_name=True):
        raise Invalid(f"{place} looks like a secret, and an Interface publishes what it holds.")


def check_spec(spec: wire.InterfaceSpec, labels: dict[str, str] | None) -> None:
    inputs, text = (spec.inputs or {}).items(), codec.dumps(spec)
    if len(text) > _LARGEST_SPEC or any(len(p) > _DEEPEST for p, _ in leaves(codec.loads(text))):
        raise Invalid(f"spec is larger than 256 KiB or nested more than {_DEEPEST} deep.")
    literals = {name: item.value for name, item in inputs if isinstance(item, wire.LiteralInput)}
    refuse_secrets(spec={"document": spec.document, "inputs": literals}, labels=labels)
    if find_credential({"schema": spec.document_schema}):
        raise Invalid("spec.documentSchema holds what looks like a credential.")


def check_binding(wanted: wire.BindingCreate | BindingProposal) -> None:
    subject, delivery = wanted.subject_ref, wanted.delivery
    refuse_secrets(
        subjectRef=subject and subject.id,
        permissions=wanted.permissions,
        delivery={"options": delivery.options, "ref": delivery.credential_ref},
    )
