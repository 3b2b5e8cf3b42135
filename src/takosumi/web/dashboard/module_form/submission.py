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
from takosumi.web.dashboard.frame import form_errors
from takosumi.web.dashboard.module_form.fields import InvalidValue, VariableField
from takosumi.web.dashboard.module_form.form import NEW, ModuleForm, ProviderSlot, names_in, text_in
from takosumi.web.pages.routing import Visit


@dataclass
class Submission:
    """Only what differs from the Capsule's configuration, but all the bindings."""

    variables: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    removed: set[str] = field(default_factory=set)
    bindings: list[ProviderBinding] = field(default_factory=list)
    options: InstallOptions = field(default_factory=InstallOptions)
    build: SourceBuild | None = None


def connect(visit: Visit, workspace_id: str, prefix: str) -> Connection | str:
    """A Connection that works, or why there is none. One that fails its test is not kept."""
    with form_errors(visit) as problems:
        made, test = connection_form.create(visit, workspace_id, prefix)
        if test.status == "verified":
            return made
        visit.write(connections.revoke, made.id)
        return test.detail
    return problems.message or " ".join(f"{k}: {v}." for k, v in problems.fields.items())


def read(module_form: ModuleForm) -> Submission:
    """Notes what is wrong in `errors`. A Connection that is asked for is made regardless."""
    found = Submission(removed={*module_form.dropped_variables})
    _read_files(module_form, found)
    _read_version(module_form, found)
    _read_parallelism(module_form, found)
    _read_manifest(module_form, found)
    _read_interfaces(module_form, found)
    defaults = {name for slot in module_form.slots for name in _bind(module_form, slot, found)}
    given = {
        q.name for q in module_form.questions if _read_variable(module_form, q, found)
    } | defaults
    missing = {q.name for q in module_form.questions if q.is_needed} - given
    if module_form.proposal:
        missing |= {
            item.name for item in module_form.proposal.missing(given | {*module_form.supplied})
        }
    if module_form.chosen_files:  # those may answer what a manifest asks
        missing &= {q.name for q in module_form.questions if q.is_needed}
    module_form.errors |= {f"var.{name}": "missing" for name in missing}
    return found


def _read_variable(module_form: ModuleForm, question: VariableField, into: Submission) -> bool:
    """Whether it has a value afterwards."""
    name, text = question.name, text_in(module_form.visit, question.field)
    if not text.strip() and question.is_kept:
        if not module_form.visit.field(f"clear.{name}"):
            return True
        into.removed.add(name)
        return False
    if text == question.current:
        return bool(text)
    if not text.strip():
        into.removed |= {name} if question.current else set()
        return False
    try:
        value = question.parse(text, module_form.visit.s.evaluate)
    except InvalidValue as misfit:
        module_form.errors[question.field] = str(misfit)
        return True
    if misfits := question.misfits(value):
        module_form.errors[question.field], module_form.misfits[question.field] = "shape", misfits
    elif value != "" and (question.is_secret or find_credential({name: value})):
        into.secrets[name] = to_text(value, question.variable)
        into.removed |= {name} if question.current or question.is_kept else set()
    else:
        into.variables[name] = value
    return True


def _bind(module_form: ModuleForm, slot: ProviderSlot, into: Submission) -> list[str]:
    """Returns the variables for which the chosen Connection has defaults."""
    choice = module_form.visit.field(slot.field)
    if choice == NEW:
        made = connect(module_form.visit, module_form.inspected.snapshot.workspace_id, slot.prefix)
        if isinstance(made, str):
            module_form.errors[slot.prefix] = made
            return []
        slot.offered.insert(0, made)
        choice = module_form.typed[slot.field] = made.id
    if connection := next((item for item in slot.offered if item.id == choice), None):
        region = slot.bound.region if slot.bound else None
        into.bindings.append(
            ProviderBinding(**dict(slot.need), connection_id=connection.id, region=region)
        )
        hints = connection.scope_hints
        return list(hints.module_input_defaults or {}) if hints else []
    if choice:
        module_form.errors[slot.field] = "connection"
    return []


def _read_files(module_form: ModuleForm, into: Submission) -> None:
    if (text := text_in(module_form.visit, "var_files")) != module_form.initial["var_files"]:
        try:
            into.options = InstallOptions(var_files=names_in(text))
        except ValidationError:
            module_form.errors["var_files"] = "files"


def _read_version(module_form: ModuleForm, into: Submission) -> None:
    if (text := module_form.visit.field("opentofu").strip()) != module_form.initial["opentofu"]:
        try:
            chosen = InstallOptions(opentofu_version=text or DEFAULT_VERSION)
            into.options.opentofu_version = chosen.opentofu_version
        except ValidationError:
            module_form.errors["opentofu"] = "version"


def _read_parallelism(module_form: ModuleForm, into: Submission) -> None:
    text = module_form.visit.field("parallelism").strip()
    if text != module_form.initial["parallelism"]:
        try:
            into.options.parallelism = InstallOptions(parallelism=int(text or 0)).parallelism
        except ValueError:
            module_form.errors["parallelism"] = "parallelism"


def _read_interfaces(module_form: ModuleForm, into: Submission) -> None:
    chosen = {}
    for alias in module_form.aliases:
        id = module_form.visit.field(alias.field)
        if (id or (alias.offered and not alias.had)) and id not in {it.id for it in alias.offered}:
            module_form.errors[alias.field] = "interface"
        elif id and not (alias.had and id == alias.start):
            chosen[alias.key] = id
    into.options.interfaces = chosen or None


def _read_manifest(module_form: ModuleForm, into: Submission) -> None:
    visit, old = module_form.visit, module_form.config
    if "endpoint" in module_form.initial:
        try:
            endpoint = canonical_endpoint(visit.field("endpoint").strip()[:1000])
            into.options.endpoint = (
                None if endpoint == module_form.initial["endpoint"] else endpoint
            )
        except ValueError:
            module_form.errors["endpoint"] = "endpoint"
    if module_form.new_grants and not visit.field("accept"):
        module_form.errors["accept"] = "accept"
    before = (old and old.manifest_use) or "accept"
    use = "ignore" if module_form.ignores_manifest else "accept" if before == "ignore" else before
    if module_form.build and visit.field("build") == module_form.approval:
        use, into.build = (
            "accept",
            None if old and old.source_build == module_form.build else module_form.build,
        )
    elif module_form.build and visit.field("build") == "skip":
        use = "without_build"
    elif module_form.build:
        module_form.errors["build"] = "build"
    into.options.manifest_use = None if use == before else use
