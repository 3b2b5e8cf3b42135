"""Adding an accepted proposal to what the installer chose, and taking it out again."""

import secrets
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

from takosumi.base.ids import new_id
from takosumi.schemas.blueprints import BindingProposal, Blueprint, RequiredInterface
from takosumi.schemas.builds import PublicOutput
from takosumi.schemas.capsules import CapsuleSettings, OidcClient
from takosumi.schemas.manifest import Offer, OidcRequirement, OutputValue, targets
from takosumi.schemas.proposals import AcceptedManifest, Proposal, canonical_endpoint
from takosumi.workflows.configuration import variables
from takosumi.workflows.configuration.manifests.proposals import refusal

Keyed = TypeVar("Keyed", bound=Blueprint | RequiredInterface)
Values = dict[str, Any]
_MOST = 64


@dataclass(frozen=True)
class Target:
    """The Capsule that a proposal is compiled for."""

    workspace_id: str
    name: str
    issuer_url: str = ""
    given: Collection[str] = ()  # the variables that this request sets
    supplied: Collection[str] = ()  # those that Dependencies set
    previous: CapsuleSettings | None = None


def without_manifest_additions(
    settings: CapsuleSettings, values: Values
) -> tuple[CapsuleSettings, Values]:
    """Without what a manifest added. Generated secrets stay: they could not be made again."""
    if (added := settings.manifest) is None:
        return settings, values
    made = ("manifest", "oidc_client", "endpoint", "variable_presentation", "install_experience")
    own = dict.fromkeys(made) | settings.installers_extras
    kept = {name: value for name, value in values.items() if name not in added.variables}
    return settings.model_copy(update=own), kept


def outline(
    proposal: Proposal, target: Target, own: CapsuleSettings, values: Values
) -> tuple[CapsuleSettings, Values]:
    """The part that needs no answer from the installer."""
    grants, settings = proposal.grants, own.model_copy()
    offers = list(map(_blueprint, grants.interfaces))
    needs = [
        RequiredInterface.model_validate({k: v for k, v in item if k != "kind"})
        for item in grants.requires
        if item.kind == "interface.consume"
    ]
    outputs = {
        item.output_name: PublicOutput(output=item.output_name, type=item.output_type)
        for offer in grants.interfaces
        for item in (offer.spec.inputs or {}).values()
        if isinstance(item, OutputValue) and item.output_name not in own.output_allowlist
    }
    scoped = f"{target.name}-{target.workspace_id[-6:]}"
    names = {
        name: target.name if source == "capsule_name" else scoped
        for name, source in grants.names.items()
        if name not in {*values, *own.secret_variables, *target.supplied}
    }
    settings.interface_blueprints = _merged("interfaceBlueprints", own.interface_blueprints, offers)
    settings.required_interfaces = _merged("requiredInterfaces", own.required_interfaces, needs)
    settings.output_allowlist = outputs | own.output_allowlist
    settings.variable_presentation = proposal.variable_presentation
    settings.install_experience = proposal.install_experience
    settings.manifest = AcceptedManifest(
        digest=proposal.digest,
        grant_digests=proposal.grant_digests,
        variables=sorted(names),
        blueprints=[offer.key for offer in offers],
        outputs=sorted(outputs),
        consumes=[need.key for need in needs],
    )
    return settings, values | names


def compile_proposal(
    proposal: Proposal | None, target: Target, own: CapsuleSettings, values: Values
) -> tuple[CapsuleSettings, Values]:
    if own.endpoint and not (proposal and proposal.needs_endpoint):
        message = "An endpoint is given, but no manifest asks for one. Leave it out."
        raise refusal("endpoint_unused", message)
    if proposal is None:
        return own, values
    settings, values = outline(proposal, target, own, values)
    accepted = AcceptedManifest.model_validate(settings.manifest)
    _check_answers(proposal, target, settings, values)
    delivered = _deliver(proposal, target, settings, values)
    accepted.variables = sorted({*accepted.variables, *delivered})
    generated = _generate(proposal, target, settings, values)
    accepted.builds = _approve_build(proposal, target, settings)
    return settings, values | delivered | generated


def _blueprint(offer: Offer) -> Blueprint:
    bindings = [BindingProposal(**asked.model_dump()) for asked in offer.binding_requests]
    spec = offer.spec.compiled()
    return Blueprint(key=offer.key, name=offer.name, spec=spec, bindings=bindings or None)


def _merged(field: str, own: list[Keyed] | None, proposed: list[Keyed]) -> list[Keyed] | None:
    """A client may send back what it read, so an exact repetition is no clash."""
    others = [item for item in own or [] if item not in proposed]
    for item in others:
        for part in {"key", "name"} & type(item).model_fields.keys():
            if any(getattr(item, part) == getattr(theirs, part) for theirs in proposed):
                message = f'{field} and the manifest both have the {part} "{getattr(item, part)}".'
                raise refusal("configuration_conflict", f"{message} Rename or remove yours.")
    if len(others) + len(proposed) > _MOST:
        message = f"With the manifest's, {field} has more than {_MOST} entries. Remove some."
        raise refusal("configuration_conflict", message)
    return [*proposed, *others] or None


def _check_answers(
    proposal: Proposal, target: Target, settings: CapsuleSettings, values: Values
) -> None:
    given = {name for name, value in values.items() if value not in (None, "")}
    missing = proposal.missing({*given, *settings.secret_variables, *target.supplied})
    if missing and not settings.var_files:  # those files may answer
        asked = ", ".join(f"{item.name} ({item.label.en})" for item in missing)
        advice = variables.how_to_give(missing[0].name, is_secret=bool(missing[0].secret))
        raise refusal("variable_value_missing", f"The manifest requires {asked}. {advice}")
    for item in proposal.variable_presentation:
        if wanted := variables.type_mismatch(values.get(item.name), item.type or "unknown"):
            message = f'The variable "{item.name}" must be {wanted}. Correct its value.'
            raise refusal("variable_value_type_mismatch", message)


def _endpoint(target: Target, settings: CapsuleSettings, typed: Any) -> str:
    """`typed` is a value for the variable that receives the URL, which says the same."""
    if settings.endpoint:
        return settings.endpoint
    if typed:
        try:
            return canonical_endpoint(str(typed))
        except ValueError as error:
            raise refusal("endpoint_invalid", f"The endpoint {error}.") from None
    if target.previous and target.previous.endpoint:
        return target.previous.endpoint
    raise refusal(
        "endpoint_missing",
        "The manifest needs the HTTPS URL at which the app will be served. "
        "Give it as options.endpoint (--endpoint https://app.example.com).",
    )


def _client(item: OidcRequirement, digest: str, target: Target, endpoint: str) -> OidcClient:
    old = target.previous.oidc_client if target.previous else None
    client = OidcClient(
        accounts_url=target.issuer_url,
        issuer_url=target.issuer_url,
        client_id=old.client_id if old else new_id("client"),
        redirect_uri=endpoint + item.callback_path,
        scopes=item.scopes,
        manifest_digest=old.manifest_digest if old else digest,
    )
    # The same client stays as it was accepted, so that a new label does not sign anybody out.
    return client if client == old else client.model_copy(update={"manifest_digest": digest})


def _deliver(
    proposal: Proposal, target: Target, settings: CapsuleSettings, values: Values
) -> dict[str, str]:
    """Sets the endpoint and the OIDC client, and returns the variables that they fill."""
    if not proposal.needs_endpoint:
        return {}
    wanted = [i for i in proposal.grants.requires if i.kind in ("http.endpoint", "identity.oidc")]
    places = {slot: name for item in wanted for slot, name in targets(item).items()}
    is_typed = settings.endpoint is None
    settings.endpoint = endpoint = _endpoint(target, settings, values.get(places.get("url", "")))
    url = urlsplit(endpoint)
    slots = {
        "url": endpoint,
        "subdomain": (url.hostname or "").partition(".")[0],
        "routePattern": f"{url.netloc}{url.path}/*",
    }
    for item in wanted:
        if item.kind == "identity.oidc":
            settings.oidc_client = _client(item, proposal.digest or "", target, endpoint)
            slots |= settings.oidc_client.model_dump(by_alias=True)
    for slot, name in places.items():
        differs = values.get(name, slots[slot]) != slots[slot] and not (is_typed and slot == "url")
        if differs or name in {*settings.secret_variables, *target.supplied}:
            message = f'The manifest delivers {slot} into "{name}". Remove the value given for it.'
            raise refusal("configuration_conflict", message)
    return {name: slots[slot] for slot, name in places.items()}


def _generate(
    proposal: Proposal, target: Target, settings: CapsuleSettings, values: Values
) -> dict[str, str]:
    """Only what has no value yet. A new one might lock an app out of its own data."""
    made = {}
    for item in proposal.grants.requires:
        if item.kind != "secret.generated":
            continue
        name = targets(item)["value"]
        if name in target.given:
            advice = "Leave it out, or bring your own in options.secretVariables (--secret-var)."
            raise refusal("configuration_conflict", f'The manifest generates "{name}". {advice}')
        if name in {*settings.secret_variables, *target.supplied}:
            continue
        settings.generated_secrets = sorted({*(settings.generated_secrets or []), name})
        if not values.get(name):
            make = secrets.token_hex if item.encoding == "hex" else secrets.token_urlsafe
            made[name] = make(item.bytes)
    return made


def _approve_build(proposal: Proposal, target: Target, settings: CapsuleSettings) -> bool:
    """Whether the Capsule runs the proposed build. One of the installer's own takes its place."""
    build, previous = proposal.grants.source_build, target.previous
    if build is None or settings.manifest_use == "without_build":
        return False
    if settings.source_build is None and previous and previous.source_build == build:
        settings.source_build = build
    if settings.source_build is None:
        commands = "; ".join(shlex.join(command.argv) for command in build.commands)
        raise refusal(
            "source_build_unapproved",
            f"The manifest proposes a build: {commands[:1000]}. To approve it, send it as "
            "sourceBuild, as install-modules shows it (--approve-build). To go on without it, "
            'set options.manifestUse to "without_build" (--manifest without_build).',
        )
    return settings.source_build == build
