"""A Workspace as it is, in the terms of a Workspace file."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from takosumi.cli.estate.document import leaves
from takosumi.cli.session import Session
from takosumi.schemas import codec
from takosumi.schemas.capsules import DEFAULT_RUNNER, Capsule, CapsuleExtras, InstallConfig
from takosumi.schemas.connections import Connection
from takosumi.schemas.consumed import ConsumedInterface
from takosumi.schemas.dependencies import Dependency
from takosumi.schemas.modules import CompatibilityReport, InstallModule
from takosumi.schemas.sources import Source
from takosumi.schemas.workspace_file import (
    CapsuleEntry,
    DependencyEntry,
    MappingEntry,
    SourceEntry,
    Values,
    WorkspaceFile,
)
from takosumi.secrecy import REDACTED


@dataclass(frozen=True)
class Deployed:
    capsule: Capsule
    config: InstallConfig
    report: CompatibilityReport
    module: InstallModule
    dependencies: list[Dependency]
    ref: str
    consumed: list[ConsumedInterface]

    @cached_property
    def own(self) -> InstallConfig:
        """Without what a manifest has added."""
        config = self.config
        if (added := config.manifest) is None:
            return config
        theirs = {*added.variables, *(config.generated_secrets or [])}
        return config.model_copy(
            update={
                "variable_mapping": {
                    k: v for k, v in config.variable_mapping.items() if k not in theirs
                },
            }
            | config.installers_extras
        )

    @property
    def plain(self) -> dict[str, Any]:
        values = self.own.variable_mapping
        return {k: v for k, v in values.items() if not any(REDACTED in str(x) for x in leaves(v))}

    @property
    def hidden(self) -> set[str]:
        return self.own.variable_mapping.keys() - self.plain.keys()


class Live:
    def __init__(self, session: Session) -> None:
        self.api, self.workspace = session.api, session.workspace
        self.sources = {source.id: source for source in self.api.sources(self.workspace.id)}
        self.connections = list(self.api.connections(self.workspace.id))
        self.capsules = {capsule.id: capsule for capsule in self.api.capsules(self.workspace.id)}
        self.projects = {p.id: p.slug for p in self.api.projects(self.workspace.id)}

    def project_of(self, capsule: Capsule) -> str | None:
        return (
            None
            if capsule.project_id.startswith("prj_default_")
            else self.projects[capsule.project_id]
        )

    def find(self, entry: CapsuleEntry) -> Capsule | None:
        project = next((id for id, slug in self.projects.items() if slug == entry.project), None)
        for capsule in self.capsules.values():
            is_there = (
                capsule.project_id == project if entry.project else not self.project_of(capsule)
            )
            if is_there and (capsule.name, capsule.environment) == (entry.name, entry.environment):
                return capsule
        return None

    def read(self, capsule_id: str) -> Deployed:
        api = self.api
        self.capsules[capsule_id] = capsule = api.capsule(capsule_id)
        config = api.install_config(capsule.install_config_id)
        report = api.compatibility_report(capsule.compatibility_report_id or "")
        snapshot_id = report.source_snapshot_id
        (module,) = api.install_modules(
            capsule.source_id, snapshot_id, module_path=report.module_path
        )
        adopted, condition = capsule.adopted_source_revision, capsule.condition
        if adopted and not (condition and "configuration" in condition.differs):
            ref = adopted.ref
        else:  # the one that its newest configuration was made for
            ref = next(s.ref for s in api.snapshots(capsule.source_id) if s.id == snapshot_id)
        needs, uses = api.dependencies(capsule.id).as_consumer, api.consumed_interfaces(capsule.id)
        return Deployed(capsule, config, report, module, needs, ref, uses)

    def named(self, name: str) -> list[Connection]:
        return [it for it in self.connections if name in (it.id, it.display_name)]

    def connection_name(self, id: str) -> str:
        """Its id, unless its name is its alone."""
        name = next((it.display_name for it in self.named(id)), None)
        return name if name and len(self.named(name)) == 1 else id

    def capsule_name(self, id: str) -> str:
        labels = {c.id: f"{c.name}@{c.environment}" for c in self.capsules.values()}
        return labels[id] if list(labels.values()).count(labels.get(id, "")) == 1 else id

    def source_entry(self, source: Source) -> SourceEntry:
        held = source.auth_connection_id
        return SourceEntry(
            url=source.url,
            ref=source.default_ref,
            path=source.default_path,
            connection=held and self.connection_name(held),
            auto_sync=source.auto_sync or None,
        )

    def dependency_entry(self, dependency: Dependency) -> DependencyEntry:
        producer = self.capsule_name(dependency.producer_capsule_id)
        if dependency.former_state:
            return DependencyEntry(
                producer=producer, former_state=True, sensitive=bool(dependency.sensitive)
            )
        outputs: dict[str, str | MappingEntry] = {}
        for it in dependency.outputs.values():
            is_plain = it.required and not (it.type or it.sensitive)
            full = MappingEntry.model_validate(it.model_dump(exclude={"to"}))
            outputs[it.to] = it.output if is_plain else full
        return DependencyEntry(producer=producer, mode=dependency.mode, outputs=outputs)

    def capsule_entry(self, found: Deployed, source: str) -> CapsuleEntry:
        capsule, config, name = found.capsule, found.own, self.connection_name
        held = {
            k: f"{name(ref.connection_id)}:{ref.key}" for k, ref in config.secret_variables.items()
        }
        same = (
            "tofu_workspace",
            "former_state",
            "var_files",
            "opentofu_version",
            "parallelism",
            "endpoint",
            "manifest_use",
        )
        return CapsuleEntry(
            name=capsule.name,
            environment=capsule.environment,
            project=self.project_of(capsule),
            source=source,
            module=config.module_path,
            ref=None if found.ref == self.sources[capsule.source_id].default_ref else found.ref,
            auto_update=capsule.auto_update,
            runner_id=None if config.runner_id == DEFAULT_RUNNER else config.runner_id,
            environment_connections=list(map(name, config.environment_connections or [])),
            interfaces={
                use.key: use.chosen.label for use in found.consumed if use.chosen and use.available
            },
            variables=found.plain,
            secret_variables=dict.fromkeys(sorted(found.hidden), "") | held,
            connections={it.label: name(it.connection_id) for it in config.provider_bindings},
            dependencies=sorted(
                map(self.dependency_entry, found.dependencies), key=lambda it: it.producer
            ),
            **{key: getattr(config, key) for key in same},
            **{key: getattr(config, key) or None for key in CapsuleExtras.model_fields},
        )

    def export(self) -> WorkspaceFile:
        file, keys = WorkspaceFile(policy=self.workspace.policy), {}
        used = {capsule.source_id for capsule in self.capsules.values()}
        for source in (s for s in self.sources.values() if s.status != "disabled" or s.id in used):
            taken = source.name in file.sources
            keys[source.id] = f"{source.name[:100]}-{source.id[-6:]}" if taken else source.name
            file.sources[keys[source.id]] = self.source_entry(source)
        order = sorted(self.capsules.values(), key=lambda c: (c.environment, c.name, c.id))
        found = [self.read(capsule.id) for capsule in order]
        file.capsules = [self.capsule_entry(it, keys[it.capsule.source_id]) for it in found]
        pairs = list(zip(file.capsules, (it.module for it in found), strict=True))
        for environment in dict.fromkeys(entry.environment for entry in file.capsules):
            if shared := _share([pair for pair in pairs if pair[0].environment == environment]):
                file.environments[environment] = Values(variables=shared)
        return file


def _share(peers: list[tuple[CapsuleEntry, InstallModule]]) -> dict[str, Any]:
    """Takes out the values that are the same in every one that declares the variable."""
    shared = {}
    for name, count in Counter(name for entry, _ in peers for name in entry.variables).items():
        takers = [entry for entry, module in peers if any(v.name == name for v in module.variables)]
        texts = {codec.canonical(entry.variables.get(name)) for entry in takers}
        if count == len(takers) > 1 and len(texts) == 1:
            for entry in takers:
                shared[name] = entry.variables.pop(name)
    return shared
