"""Choosing the Interface for each alias of a new configuration. Nothing else ever chooses one."""

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger import consumed
from takosumi.schemas.blueprints import RequiredInterface
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.consumed import OfferedInterface, named


def _listed(offers: list[OfferedInterface]) -> str:
    """Two Projects can have Capsules of one name, and then only the id tells them apart."""
    labels = [it.label for it in offers]
    shown = [it.label + f" ({it.id})" * (labels.count(it.label) > 1) for it in offers[:20]]
    return ", ".join(shown) or "none"


def _pick(
    need: RequiredInterface, offers: list[OfferedInterface], text: str | None, environment: str
) -> str | None:
    found = offers if text is None else named(text, environment, offers)
    if len(found) > 1:
        raise Invalid(
            f'Several Interfaces fit the alias "{need.key}": {_listed(found)}. '
            f"Choose one (--interface {need.key}=CAPSULE/NAME).",
            reason="interface_choice_required",
        )
    if text is not None and not found:
        raise Invalid(
            f'The choice for the alias "{need.key}" is no {need.interface.type} '
            f"{need.interface.version} Interface that is offered here. "
            f"These are: {_listed(offers)}.",
            reason="interface_choice_invalid",
        )
    return found[0].id if found else None


def settle(
    db: Session,
    workspace_id: str,
    environment: str,
    settings: CapsuleSettings,
    asked: dict[str, str] | None,
    previous: CapsuleSettings | None = None,
) -> None:
    """Unless it is `asked`, an alias that the Capsule had keeps its choice, even a lost one."""
    needs, asked, previous = (
        settings.required_interfaces or [],
        asked or {},
        previous or CapsuleSettings(),
    )
    if unknown := sorted(asked.keys() - {need.key for need in needs}):
        raise Invalid(
            f'An Interface is chosen for "{unknown[0]}", which is no alias of this Capsule. '
            f"It has: {', '.join(need.key for need in needs) or 'none'}.",
            reason="interface_choice_invalid",
        )
    had = {need.key: need.interface for need in previous.required_interfaces or []}
    chosen = {}
    for need in needs:
        if need.key not in asked and had.get(need.key) == need.interface:
            id = previous.interface_for(need.key)
        else:
            offers = consumed.fitting(db, workspace_id, need.interface)
            id = _pick(need, offers, asked.get(need.key), environment)
        if id:
            chosen[need.key] = id
    settings.interface_ids = chosen or None
