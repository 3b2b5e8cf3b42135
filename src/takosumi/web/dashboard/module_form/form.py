"""What the form asks, what each field starts with, and what may be shown again."""

import shlex
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import TypeAdapter

from takosumi.base.ids import digest
from takosumi.diffs.text import visible
from takosumi.ledger import consumed
from takosumi.runner.tofu import releases
from takosumi.schemas import codec
from takosumi.schemas.builds import SourceBuild
from takosumi.schemas.capsules import DEFAULT_RUNNER, InstallConfig, ProviderBinding
from takosumi.schemas.common import RelativePath
from takosumi.schemas.connections import Connection
from takosumi.schemas.consumed import ConsumedInterface, OfferedInterface
from takosumi.schemas.manifest import Feature
from takosumi.schemas.modules import ProviderRequirement
from takosumi.schemas.proposals import Proposal, changed_grants
from takosumi.schemas.variable_types import Misfit
from takosumi.secrecy import REDACTED
from takosumi.secrecy.shapes import is_credential
from takosumi.web.dashboard import connection_form
from takosumi.web.dashboard.module_form.fields import (
    VariableField,
    own_values,
    text_of,
    variable_fields,
)
from takosumi.web.pages.routing import Visit
from takosumi.workflows.dashboard.forms.inspection import InspectedModule
from takosumi.workflows.dashboard.forms.surroundings import VariableFile
from takosumi.workflows.dashboard.views.supplies import Supply

NEW = "new"
_PATH: TypeAdapter[str] = TypeAdapter(RelativePath)


def module_path(text: str | None) -> str | None:
    try:
        return _PATH.validate_python(text)
    except ValueError:
        return None


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def text_in(visit: Visit, name: str) -> str:
    """Browsers send every line end as CRLF."""
    if name == "var_files":  # a box for each file that is offered, and a field for others
        return ", ".join(names_in(",".join(map(str, visit.form.getlist(name)))))
    return visit.field(name).replace("\r\n", "\n")


@dataclass(frozen=True)
class ProviderSlot:
    """A provider configuration, and the Connections that it could be given."""

    need: ProviderRequirement
    offered: list[Connection]
    kind: connection_form.Kind
    bound: ProviderBinding | None
    suitable: list[str]  # those that nothing marks as another environment's

    @property
    def field(self) -> str:
        return f"provider.{self.need.label}"

    @property
    def prefix(self) -> str:
        return f"connection.{self.need.label}/"

    @property
    def is_lost(self) -> bool:
        return bool(self.bound and self.bound.connection_id not in {c.id for c in self.offered})

    @property
    def suggestion(self) -> str:
        """Where there are several accounts, it is not ours to guess."""
        own = [item.id for item in self.offered if item.provider == self.need.provider]
        if len(own) == 1 and own[0] in self.suitable:
            return own[0]
        return "" if self.kind.declared and not own else "choose" if self.offered else NEW


@dataclass(frozen=True)
class AliasSlot:
    """An alias under which the app calls an Interface, and those that it could lead to."""

    key: str
    offered: list[OfferedInterface]
    had: ConsumedInterface | None  # None if the alias is new

    @property
    def field(self) -> str:
        return f"interface.{self.key}"

    @property
    def start(self) -> str:
        """Nothing is suggested in place of one that is gone."""
        if self.had:
            return self.had.chosen.id if self.had.chosen and self.had.available else ""
        return self.offered[0].id if len(self.offered) == 1 else ""


@dataclass
class ModuleForm:
    visit: Visit
    inspected: InspectedModule
    ignores_manifest: bool
    config: InstallConfig | None = None
    supplied: dict[str, Supply] = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)  # the page's own fields, as they start
    typed: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    misfits: dict[str, list[Misfit]] = field(default_factory=dict)  # by field

    @property
    def proposal(self) -> Proposal | None:
        found = None if self.ignores_manifest else self.inspected.module.manifest
        return found if found and found.status == "valid" else None

    @property
    def has_bad_manifest(self) -> bool:
        return bool(self.inspected.module.manifest and not (self.proposal or self.ignores_manifest))

    @property
    def is_ready(self) -> bool:
        return not (self.inspected.obstacles or self.has_bad_manifest)

    @property
    def stored_files(self) -> str:
        return ", ".join(self.config.var_files) if self.config else ""

    @property
    def chosen_files(self) -> list[str]:
        return names_in(self.typed.get("var_files", self.stored_files))

    @property
    def files(self) -> list[VariableFile]:
        """Weakest first. Those that are chosen keep their order, since a later one wins."""
        known = {file.name: file for file in self.inspected.files}
        chosen = [
            known.get(n) or VariableFile(name=n, is_automatic=False) for n in self.chosen_files
        ]
        rest = [file for file in known.values() if not file.is_automatic and file not in chosen]
        automatic = [file for file in known.values() if file.is_automatic]
        return [
            *automatic,
            *(file.model_copy(update={"is_automatic": False}) for file in chosen),
            *(file for file in rest if file.values != {}),
        ]

    @cached_property
    def questions(self) -> list[VariableField]:
        found = self.inspected
        return variable_fields(
            found.module, self.proposal, self.config, self.supplied, found.files, self.chosen_files
        )

    @property
    def overridden(self) -> dict[str, str | None]:
        """The Capsule's own values for what Dependencies set. None is not shown."""
        values = own_values(self.config)
        return {
            v.name: None
            if v.is_marked or values[v.name] == REDACTED
            else text_of(values[v.name], v) or "null"
            for v in self.inspected.module.variables
            if v.name in self.supplied and v.name in values
        }

    @property
    def features(self) -> list[tuple[Feature, list[VariableField]]]:
        found = self.proposal.install_experience.features if self.proposal else None
        return [(f, [q for q in self.questions if q.name in f.inputs]) for f in found or []]

    def loose(self, *, prominent: bool) -> list[VariableField]:
        """Those of no feature: either the ones to show at once, or the ones to fold away."""
        taken = {q.name for _, members in self.features for q in members}
        rest = [q for q in self.questions if q.name not in taken]
        shows_all = len(rest) <= 6 and not self.proposal

        def stands_out(q: VariableField) -> bool:
            is_asked = bool(q.asked and (q.asked.required or not q.asked.advanced))
            return shows_all or is_asked or not q.variable.has_default or bool(q.current or q.file)

        return [q for q in rest if (stands_out(q) or q.is_kept) == prominent]

    @property
    def lacking(self) -> list[VariableField]:
        values = own_values(self.config)
        return [q for q in self.questions if q.is_needed and q.name not in values]

    @cached_property
    def lacking_first(self) -> str | None:
        return next((q.name for q in self.lacking), None)

    def is_touched(self, group: list[VariableField]) -> bool:
        return any(q.is_kept or self.value(q.field) or q.field in self.errors for q in group)

    @cached_property
    def slots(self) -> list[ProviderSlot]:
        bound = {(b.provider, b.label): b for b in self.bindings}
        found, environment = self.inspected, self.extra.get("environment", "")
        return [
            ProviderSlot(
                need,
                self.inspected.connections[need.provider],
                connection_form.kind_for(self.visit, need.provider),
                bound.get((need.provider, need.label)),
                [c.id for c in found.connections[need.provider] if found.suits(c, environment)],
            )
            for need in self.inspected.module.provider_requirements
        ]

    @cached_property
    def aliases(self) -> list[AliasSlot]:
        read, workspace_id = self.visit.read, self.inspected.snapshot.workspace_id
        had, own = read(consumed.of_config, self.config.id) if self.config else ([], [])
        asked = self.proposal.grants.requires if self.proposal else []
        types = {it.key: it.interface for it in asked if it.kind == "interface.consume"}
        types |= {it.key: it.interface for it in own}
        return [
            AliasSlot(
                key,
                read(consumed.list_offers, workspace_id, wanted),
                next((use for use in had if (use.key, use.interface) == (key, wanted)), None),
            )
            for key, wanted in types.items()
        ]

    @property
    def bindings(self) -> list[ProviderBinding]:
        return self.config.provider_bindings if self.config else []

    @property
    def dropped_bindings(self) -> list[str]:
        return [b.label for b in self.bindings if all(slot.bound != b for slot in self.slots)]

    @property
    def dropped_variables(self) -> list[str]:
        """Values for which the module has no variable, or which the manifest now delivers."""
        fits = {variable.name for variable in self.inspected.module.variables}
        for item in self.proposal.install_experience.projections or [] if self.proposal else []:
            fits -= {*(item.variables or {}).values()}
        generated = self.config.generated_secrets if self.config else None
        return sorted(own_values(self.config).keys() - fits - {*(generated or [])})

    @property
    def new_grants(self) -> list[str]:
        """What a Capsule that exists would be granted differently. The build is asked apart."""
        if self.config is None:
            return []
        return changed_grants(self.config.manifest, self.proposal, "without_build")

    @property
    def build(self) -> SourceBuild | None:
        """The proposed one, unless the Capsule has a build of its own."""
        old = self.config
        if old and old.source_build and not (old.manifest and old.manifest.builds):
            return None
        return self.proposal.grants.source_build if self.proposal else None

    @property
    def approval(self) -> str:
        """An approval names its commands, so it cannot pass to those of another commit."""
        return digest(codec.canonical(self.build))

    @property
    def commands(self) -> list[tuple[str | None, str]]:
        found = self.build.commands if self.build else []
        return [(item.working_directory, visible(shlex.join(item.argv))) for item in found]

    @property
    def usual_version(self) -> str:
        """The OpenTofu that runs if none is chosen."""
        s, runner_id = self.visit.s, self.config.runner_id if self.config else DEFAULT_RUNNER
        return s.runner_tofus.get(runner_id, s.base_sandbox.tofu).version

    @property
    def needs_another_version(self) -> bool:
        required = self.inspected.module.required_versions
        return not all(releases.accepts(text, self.usual_version) for text in required)

    @cached_property
    def initial(self) -> dict[str, str]:
        """Every field that holds no secret."""
        old = self.config
        found = {q.field: q.current for q in self.questions if not q.is_concealed}
        found |= {f"clear.{q.name}": "" for q in self.questions if q.is_kept}
        for slot in self.slots:
            kept = slot.bound.connection_id if slot.bound else ""
            found[slot.field] = "choose" if slot.is_lost else kept if old else slot.suggestion
        found |= {alias.field: alias.start for alias in self.aliases}
        found["var_files"] = self.stored_files
        found["opentofu"] = (old and old.opentofu_version) or ""
        found["parallelism"] = str((old and old.parallelism) or "")
        if self.proposal and self.proposal.needs_endpoint:
            found["endpoint"] = (old and old.endpoint) or ""
        if self.build:
            declined = "skip" if old and old.manifest_use == "without_build" else ""
            found["build"] = self.approval if old and old.source_build == self.build else declined
        return found | ({"accept": ""} if self.new_grants else {}) | self.extra

    def value(self, name: str) -> str:
        return self.typed.get(name, self.initial[name]) if name in self.initial else ""

    def take(self, typed: dict[str, str]) -> None:
        self.typed = typed
        vars(self).pop("questions", None)  # they depend on the files that are chosen

    def edits(self) -> dict[str, str]:
        """The fields of the posted form that were changed, without any that hold a credential."""
        posted = {name: text_in(self.visit, name) for name in self.initial}
        return {k: v for k, v in posted.items() if v != self.initial[k] and not is_credential(v)}
