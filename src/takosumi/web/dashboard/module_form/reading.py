"""From the posted form to variables, secrets, bindings and answers to the manifest."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from takosumi.ledger import connections
from takosumi.schemas.builds import SourceBuild
from takosumi.schemas.capsules import ProviderBinding
from takosumi.schemas.connections import Connection
from takosumi.schemas.installs import InstallOptions
from takosumi.schemas.modules import DEFAULT_VERSION
from takosumi.schemas.proposals import canonical_endpoint
from takosumi.schemas.variable_text import to_text
from takosumi.secrecy.credentials import find_credential
from takosumi.web.dashboard import connection_form
from takosumi.web.dashboard.frame import caught
from takosumi.web.dashboard.module_form.questions import Misfit, Question
from takosumi.web.dashboard.module_form.sheet import NEW, Sheet, Slot, text_in
from takosumi.web.pages.routing import Visit


@dataclass
class Reading:
    """Only what differs from the Capsule's configuration, but all the bindings."""

    variables: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    removed: set[str] = field(default_factory=set)
    bindings: list[ProviderBinding] = field(default_factory=list)
    options: InstallOptions = field(default_factory=InstallOptions)
    build: SourceBuild | None = None


def connect(visit: Visit, workspace_id: str, prefix: str) -> Connection | str:
    """A Connection that works, or why there is none. One that fails its test is not kept."""
    with caught(visit) as problems:
        made, test = connection_form.create(visit, workspace_id, prefix)
        if test.status == "verified":
            return made
        visit.write(connections.revoke, made.id)
        return test.detail
    return problems.message or " ".join(f"{k}: {v}." for k, v in problems.fields.items())


def read(sheet: Sheet) -> Reading:
    """Notes what is wrong in `sheet.errors`. A Connection that is asked for is made regardless."""
    found = Reading(removed={*sheet.dropped_variables})
    _read_files(sheet, found)
    _read_version(sheet, found)
    _read_manifest(sheet, found)
    defaults = {name for slot in sheet.slots for name in _bind(sheet, slot, found)}
    given = {q.name for q in sheet.questions if _read_variable(sheet, q, found)} | defaults
    missing = {q.name for q in sheet.questions if q.is_needed} - given
    if sheet.proposal:
        missing |= {item.name for item in sheet.proposal.missing(given | {*sheet.supplied})}
    if not text_in(sheet.visit, "var_files").strip():  # those files may answer
        sheet.errors |= {f"var.{name}": "missing" for name in missing}
    return found


def _read_variable(sheet: Sheet, question: Question, into: Reading) -> bool:
    """Whether it has a value afterwards."""
    name, text = question.name, text_in(sheet.visit, question.field)
    if not text.strip() and question.is_kept:
        if not sheet.visit.field(f"clear.{name}"):
            return True
        into.removed.add(name)
        return False
    if text == question.current:
        return bool(text)
    if not text.strip():
        into.removed |= {name} if question.current else set()
        return False
    try:
        value = question.parse(text, sheet.visit.s.evaluate)
    except Misfit as misfit:
        sheet.errors[question.field] = str(misfit)
        return True
    if value != "" and (question.is_secret or find_credential({name: value})):
        into.secrets[name] = to_text(value, question.variable)
        into.removed |= {name} if question.current or question.is_kept else set()
    else:
        into.variables[name] = value
    return True


def _bind(sheet: Sheet, slot: Slot, into: Reading) -> list[str]:
    """Returns the variables for which the chosen Connection has defaults."""
    choice = sheet.visit.field(slot.field)
    if choice == NEW:
        made = connect(sheet.visit, sheet.survey.snapshot.workspace_id, slot.prefix)
        if isinstance(made, str):
            sheet.errors[slot.prefix] = made
            return []
        slot.offered.insert(0, made)
        choice = sheet.typed[slot.field] = made.id
    if connection := next((item for item in slot.offered if item.id == choice), None):
        region = slot.bound.region if slot.bound else None
        into.bindings.append(
            ProviderBinding(**dict(slot.need), connection_id=connection.id, region=region)
        )
        hints = connection.scope_hints
        return list(hints.module_input_defaults or {}) if hints else []
    if choice:
        sheet.errors[slot.field] = "connection"
    return []


def _read_files(sheet: Sheet, into: Reading) -> None:
    if (text := text_in(sheet.visit, "var_files")) != sheet.initial["var_files"]:
        names = [name.strip() for name in text.split(",") if name.strip()]
        try:
            into.options = InstallOptions(var_files=names)
        except ValidationError:
            sheet.errors["var_files"] = "files"


def _read_version(sheet: Sheet, into: Reading) -> None:
    if (text := sheet.visit.field("opentofu").strip()) != sheet.initial["opentofu"]:
        try:
            chosen = InstallOptions(opentofu_version=text or DEFAULT_VERSION)
            into.options.opentofu_version = chosen.opentofu_version
        except ValidationError:
            sheet.errors["opentofu"] = "version"


def _read_manifest(sheet: Sheet, into: Reading) -> None:
    visit, old = sheet.visit, sheet.config
    if "endpoint" in sheet.initial:
        try:
            endpoint = canonical_endpoint(visit.field("endpoint").strip()[:1000])
            into.options.endpoint = None if endpoint == sheet.initial["endpoint"] else endpoint
        except ValueError:
            sheet.errors["endpoint"] = "endpoint"
    if sheet.new_grants and not visit.field("accept"):
        sheet.errors["accept"] = "accept"
    before = (old and old.manifest_use) or "accept"
    use = "ignore" if sheet.ignores_manifest else "accept" if before == "ignore" else before
    if sheet.build and visit.field("build") == sheet.approval:
        use, into.build = "accept", None if old and old.source_build == sheet.build else sheet.build
    elif sheet.build and visit.field("build") == "skip":
        use = "without_build"
    elif sheet.build:
        sheet.errors["build"] = "build"
    into.options.manifest_use = None if use == before else use
