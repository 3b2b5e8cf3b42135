"""What a manifest of the right shape can still get wrong, by itself."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from takosumi.runner.manifest.problems import Place, module_place, problem
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.manifest import (
    ADDED_IN,
    VERSIONS,
    ConsumeRequirement,
    LiteralValue,
    Manifest,
    ManifestModule,
    Offer,
)
from takosumi.secrecy.credentials import fields

Problems = Iterator[Diagnostic]
_MOST_OF_A_KIND = {"identity.oidc": 1, "http.endpoint": 1, "secret.generated": 8}
_RESERVED_BINDING = re.compile(
    r"TAKOFORM_(ENDPOINT|SPACE|TOKEN)|TAKOSUMI_(CAPSULE|WORKSPACE|RUN)_ID"
)
_AUTHORITY = re.compile(
    "(provider|credential|account|host|target|capsule|resource|workspace|principal|connection"
    "|project|installation|runner)(id|ref)?|policyref"
)


def violations(manifest: Manifest) -> Problems:
    install = manifest.install
    for place, what in _later_parts(manifest):
        if VERSIONS.index(manifest.api_version) < VERSIONS.index(ADDED_IN[what]):
            yield problem(place, f"needs the apiVersion {ADDED_IN[what]} or later.")
    if install.default_module not in (None, *install.modules):
        yield problem(("install", "defaultModule"), "must be one of the keys of install.modules.")
    for key, module in install.modules.items():
        for check in (_inputs, _requires, _features, _interfaces):
            yield from check(module, module_place(key))


def _later_parts(manifest: Manifest) -> Iterator[tuple[Place, str]]:
    if "default_module" in manifest.install.model_fields_set:
        yield ("install", "defaultModule"), "defaultModule"
    for key, module in manifest.install.modules.items():
        for field, name in (("interfaces", "interfaces"), ("source_build", "sourceBuild")):
            if field in module.model_fields_set:
                yield (*module_place(key), name), name
        for n, item in enumerate(module.requires):
            if item.kind in ADDED_IN:
                yield (*module_place(key), "requires", n, "kind"), item.kind


def _distinct(
    found: Iterable[tuple[Place, str | None]], text: str = "is already used. Choose another."
) -> Problems:
    seen = set()
    for place, value in found:
        if value is not None and value in seen:
            yield problem(place, text)
        seen.add(value)


def _own(items: Iterable[Any], at: Place, *fields: str) -> Problems:
    for field in fields:
        yield from _distinct(
            ((*at, n, field), getattr(i, field, None)) for n, i in enumerate(items)
        )


def _inputs(module: ManifestModule, at: Place) -> Problems:
    yield from _own(module.inputs, (*at, "inputs"), "name", "role")
    for n, item in enumerate(module.inputs):
        here = (*at, "inputs", n)
        if item.secret and item.source.kind != "user":
            yield problem((*here, "secret"), 'is only for the source "user".')
        if item.secret and item.name == "env":
            yield problem((*here, "secret"), "is not for env. Give each secret its own variable.")
        if item.required and item.source.kind == "module_default":
            yield problem((*here, "required"), 'is not for the source "module_default".')


def _requires(module: ManifestModule, at: Place) -> Problems:
    yield from _own(module.requires, (*at, "requires"), "key")
    delivered: dict[str, list[tuple[Place, str]]] = {"variables": [], "bindings": []}
    for n, item in enumerate(module.requires):
        here, most = (*at, "requires", n), _MOST_OF_A_KIND.get(item.kind)
        if most == sum(earlier.kind == item.kind for earlier in module.requires[:n]):
            yield problem(here, f"is one {item.kind} too many: a module has at most {most}.")
        if isinstance(item, ConsumeRequirement):
            continue
        if item.kind == "identity.oidc" and "openid" not in item.scopes:
            yield problem((*here, "scopes"), "must include openid.")
        if item.kind == "secret.generated" and not (
            item.deliver.variables or item.deliver.bindings
        ):
            yield problem((*here, "deliver"), 'must name where the slot "value" goes.')
        for way, slots in item.deliver:
            delivered[way] += [((*here, "deliver", way, s), to) for s, to in (slots or {}).items()]
    for places in delivered.values():
        yield from _distinct(places, "already receives another value. Choose another name.")
    for place, name in delivered["bindings"]:
        if _RESERVED_BINDING.fullmatch(name):
            yield problem(place, "is a reserved name. Choose another.")


def _features(module: ManifestModule, at: Place) -> Problems:
    yield from _own(module.features, (*at, "features"), "id")
    asked = {item.name for item in module.inputs if item.source.kind == "user"}
    members = [
        ((*at, "features", n, "inputs", m), name)
        for n, feature in enumerate(module.features)
        for m, name in enumerate(feature.inputs)
    ]
    yield from _distinct(members, "already belongs to a feature. List it once.")
    for place, name in members:
        if name not in asked:
            yield problem(place, 'must name one of the module\'s inputs with the source "user".')


def _interfaces(module: ManifestModule, at: Place) -> Problems:
    yield from _own(module.interfaces or [], (*at, "interfaces"), "key", "name")
    for n, offer in enumerate(module.interfaces or []):
        yield from _spec(offer, (*at, "interfaces", n, "spec"))


def _spec(offer: Offer, at: Place) -> Problems:
    inputs = offer.spec.inputs or {}
    if offer.spec.access.resource_uri_input not in (None, *inputs):
        yield problem((*at, "access", "resourceUriInput"), "must name one of the inputs.")
    yield from _public(offer.spec.document, (*at, "document"))
    yield from _without_credentials(offer.spec.document, "", (*at, "document"))
    for name, item in inputs.items():
        if isinstance(item, LiteralValue):
            yield from _public(item.value, (*at, "inputs", name, "value"))
            yield from _without_credentials(item.value, name, (*at, "inputs", name, "value"))


def _without_credentials(value: Any, name: str, at: Place) -> Problems:
    for field in fields(value, name):
        if field.is_named_credential:
            path = (int(key) if key.isdecimal() and len(key) < 9 else key for key in field.path)
            yield problem((*at, *path), "looks like a secret, and Interfaces hold none. Remove it.")


def _public(value: Any, at: Place) -> Problems:
    if not isinstance(value, dict | list):
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str) and _AUTHORITY.fullmatch(re.sub(r"[\W_]", "", key.lower())):
            yield problem((*at, key), "names what only the installer may choose. Remove it.")
        else:
            yield from _public(item, (*at, key))
