"""Bringing a Workspace to its file. Capsules change only by install and configuration plans."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from takosumi.cli import install, values
from takosumi.cli.configuration import Configuration
from takosumi.cli.estate import wanted as comparing
from takosumi.cli.estate.document import Document
from takosumi.cli.estate.live import Deployed, Live
from takosumi.cli.estate.wanted import Wanted, declared_dependencies
from takosumi.cli.proposal import Answers
from takosumi.cli.session import Session
from takosumi.cli.terminal import Stop
from takosumi.schemas import codec
from takosumi.schemas.capsules import (
    DEFAULT_RUNNER,
    CapsuleExtras,
    CapsulePatch,
    PlanRequest,
    ProviderBinding,
    SecretReference,
)
from takosumi.schemas.changes import Expected, ReadoptionRequest, VariablePatch
from takosumi.schemas.dependencies import DependencyCreate, OutputMapping
from takosumi.schemas.groups import GroupRequest
from takosumi.schemas.installs import InstallCapsule, InstallOptions, InstallRequest, InstallSource
from takosumi.schemas.modules import InstallModule
from takosumi.schemas.policy import Policy
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import Source, SourceCreate, SourcePatch, bare_url
from takosumi.schemas.variable_text import is_expression, to_text
from takosumi.schemas.workspace_file import CapsuleEntry, DependencyEntry, MappingEntry
from takosumi.schemas.workspaces import ProjectCreate, WorkspacePatch


class Estate:
    def __init__(self, session: Session, document: Document) -> None:
        self.session, self.document, self.file = session, document, document.file
        self.api, self.live = session.api, Live(session)
        self.wanted = Wanted(self.live, document)
        self.layers = self.wanted.layers()
        self.group_id: str | None = None
        self._install_plans: dict[str, str] = {}
        self._syncs: dict[tuple[str, str | None], Run] = {}
        self._inspected: dict[tuple[str, str | None, str], install.Inspected] = {}

    @property
    def commits(self) -> set[str]:
        """Those that have been fetched."""
        return {run.resolved_commit or "" for run in self._syncs.values()}

    def _git_connection(self, key: str) -> str | None:
        name = self.file.sources[key].connection
        return name and self.wanted.connection_id(name, ("sources", key, "connection"))

    def _source(self, key: str) -> Source | None:
        entry = self.file.sources[key]
        wanted = bare_url(entry.url), entry.ref, entry.path
        same = [
            s
            for s in self.live.sources.values()
            if (bare_url(s.url), s.default_ref, s.default_path) == wanted
        ]
        held = self._git_connection(key)
        return max(
            same,
            key=lambda s: (s.status != "disabled", s.auth_connection_id == held, s.name == key),
            default=None,
        )

    def _source_patch(self, key: str, source: Source) -> dict[str, Any]:
        asked = {
            "auth_connection_id": self._git_connection(key),
            "auto_sync": self.file.sources[key].auto_sync,
        }
        if asked["auto_sync"] is None:
            del asked["auto_sync"]
        return {name: value for name, value in asked.items() if value != getattr(source, name)}

    def _policy_changes(self) -> list[str]:
        if self.file.policy is None:
            return []
        old, new = (
            codec.loads(codec.dumps(it))
            for it in (self.live.workspace.policy or Policy(), self.file.policy)
        )
        return [
            f"{key}: {codec.dumps(old.get(key)).decode()} -> {codec.dumps(new.get(key)).decode()}"
            for key in sorted(old.keys() | new.keys())
            if old.get(key) != new.get(key)
        ]

    def common_changes(self) -> Iterator[tuple[str, list[str]]]:
        if changes := self._policy_changes():
            yield "~ Policy", changes
        for key, entry in self.file.sources.items():
            if (source := self._source(key)) is None:
                yield f"+ Source {key}", [f"{entry.url} at {entry.ref}"]
            elif patch := self._source_patch(key, source):
                yield (
                    f"~ Source {key}",
                    [f"{name}: {getattr(source, name)} -> {v}" for name, v in patch.items()],
                )

    def changes(self, entry: CapsuleEntry) -> list[str] | None:
        """None if it is not installed."""
        if (capsule := self.live.find(entry)) is None:
            self.wanted.whole(entry, None)
            return None
        found = self.live.read(capsule.id)
        have, asked = self.live.sources[capsule.source_id], self.file.sources[entry.source]
        if (bare_url(have.url), have.default_path) != (bare_url(asked.url), asked.path):
            message = (
                f"{entry.label} comes from {have.url} at {have.default_path}, and cannot move."
            )
            raise self.document.error(self.document.place_of(entry, "source"), message)
        old, new = (
            self.live.capsule_entry(found, entry.source),
            self.wanted.whole(entry, found.module),
        )
        return [
            *comparing.configuration_changes(old, new, found),
            *comparing.other_changes(old, new),
        ]

    def unlisted(self) -> list[str]:
        listed = {capsule.id for capsule in map(self.live.find, self.file.capsules) if capsule}
        return sorted(self.live.capsule_name(id) for id in self.live.capsules.keys() - listed)

    def make_common_changes(self) -> None:
        api, live, home = self.api, self.live, self.live.workspace.id
        if self._policy_changes():
            api.update_workspace(home, WorkspacePatch(policy=self.file.policy))
        for slug in sorted(
            {it.project for it in self.file.capsules if it.project} - {*live.projects.values()}
        ):
            live.projects[api.create_project(home, ProjectCreate(name=slug, slug=slug)).id] = slug
        for key, entry in self.file.sources.items():
            if (source := self._source(key)) is None:
                lane = {
                    "default_ref": entry.ref,
                    "default_path": entry.path,
                    "auto_sync": bool(entry.auto_sync),
                }
                named = {
                    "workspace_id": home,
                    "name": key,
                    "url": entry.url,
                    "auth_connection_id": self._git_connection(key),
                }
                source = api.create_source(SourceCreate.model_validate(named | lane)).source
            elif patch := self._source_patch(key, source):
                source = api.update_source(source.id, SourcePatch(**patch))
            live.sources[source.id] = source

    def newest(self, entry: CapsuleEntry) -> install.Inspected:
        """Its module in the newest commit. Each ref is fetched once."""
        capsule, source = self.live.find(entry), self._source(entry.source)
        lane = (
            capsule.source_id if capsule else source.id if source else "",
            entry.ref or self.file.sources[entry.source].ref,
        )
        if lane not in self._syncs:
            self._syncs[lane] = install.fetch(self.session, lane[0], None, lane[1])
        if (key := (*lane, entry.module)) not in self._inspected:
            self._inspected[key] = install.read_module(
                self.session, lane[0], self._syncs[lane].source_snapshot_id, entry.module, None
            )
        return self._inspected[key]

    def awaited(self, entry: CapsuleEntry) -> str | None:
        """A producer that must be applied before it can be planned."""
        for number, need in enumerate(entry.dependencies):
            id = self.wanted.producer_id(entry, number)
            if need.former_state:
                if id and not self.api.capsule(id).current_state_version_id:
                    return need.producer
            elif id is None or (id in self.live.capsules and self.api.outputs(id) is None):
                return need.producer
        for other in self.wanted.offering(entry):
            capsule = self.live.find(other)
            if not (capsule and self.api.capsule(capsule.id).adopted_source_revision):
                return other.label
        return None

    def _dependency(self, need: DependencyEntry) -> DependencyCreate | None:
        known = {self.live.capsule_name(id): id for id in self.live.capsules}
        id = need.producer if need.producer.startswith("cap_") else known.get(need.producer)
        if id is None:  # of two that read each other, the first gets its consent next time
            return None
        if need.former_state:
            return DependencyCreate(producer_capsule_id=id, mode="remote_state", sensitive=True)
        full = {
            k: dict(v) if isinstance(v, MappingEntry) else {"from": v}
            for k, v in need.outputs.items()
        }
        return DependencyCreate(
            producer_capsule_id=id,
            mode=need.mode,
            outputs={
                name: OutputMapping.model_validate(it | {"to": name}) for name, it in full.items()
            },
            visibility="cross_workspace" if need.mode == "published_output" else "workspace",
        )

    def require_fit(self, entry: CapsuleEntry, module: InstallModule) -> CapsuleEntry:
        known = {
            "variables": [variable.name for variable in module.variables],
            "secretVariables": [variable.name for variable in module.variables],
            "connections": [need.label for need in module.provider_requirements],
        }
        given = entry.variables, entry.secret_variables, entry.connections
        for (part, names), own in zip(known.items(), given, strict=True):
            for name in (name for name in own if name not in names):
                message = f'The module has no "{name}". It has: {", ".join(names[:30]) or "none"}.'
                raise self.document.error(self.document.place_of(entry, part, name), message)
        return self.wanted.whole(entry, module)

    def _configuration(
        self,
        new: CapsuleEntry,
        module: InstallModule,
        found: Deployed | None,
        secrets: Mapping[str, Any],
    ) -> Configuration:
        def id_of(name: str) -> str:
            return self.live.named(name)[0].id

        regions = {it.label: it.region for it in found.own.provider_bindings} if found else {}
        bindings = [
            ProviderBinding(**dict(need), connection_id=id_of(name), region=regions.get(need.label))
            for need in module.provider_requirements
            if (name := new.connections.get(need.label))
        ]
        made, given = Configuration(new.variables, {}, bindings), {}
        declared = {variable.name: variable for variable in module.variables}
        for name, (held, _, key) in (
            (n, text.rpartition(":")) for n, text in new.secret_variables.items()
        ):
            was = found.own.secret_variables.get(name) if found else None
            if held:
                named = SecretReference(connection_id=id_of(held), key=key)
                is_same = was and (was.connection_id, was.key) == (named.connection_id, key)
                made.secret_variables[name] = was if was and is_same else named
            elif was and name not in secrets:
                made.secret_variables[name] = was
            elif name in secrets or not (found and name in found.hidden):
                given[name] = (
                    secrets[name]
                    if name in secrets
                    else values.parse(values.secret(name, f"TF_VAR_{name}"), declared[name])
                )
        made.secrets = {name: to_text(value, declared[name]) for name, value in given.items()}
        made.json_secrets = [
            name
            for name, text in made.secrets.items()
            if isinstance(given[name], dict | list) and not is_expression(text, declared[name])
        ]
        return made

    def _options(self, new: CapsuleEntry, chosen: Configuration) -> InstallOptions:
        return InstallOptions(
            module_path=new.module,
            secret_variables=chosen.secret_variables,
            runner_id=new.runner_id or DEFAULT_RUNNER,
            opentofu_version=new.opentofu_version or "default",
            parallelism=new.parallelism or 0,
            tofu_workspace=new.tofu_workspace or "default",
            former_state=new.former_state,
            environment_connections=[self.live.named(n)[0].id for n in new.environment_connections],
            var_files=new.var_files,
            endpoint=new.endpoint,
            manifest_use=new.manifest_use,
        )

    def install(
        self, entry: CapsuleEntry, state: Path | None = None, secrets: Mapping[str, Any] = {}
    ) -> Run:
        inspected, source = self.newest(entry), self.file.sources[entry.source]
        module = inspected.module.model_copy()
        new = self.require_fit(entry, module)
        chosen = self._configuration(new, module, None, secrets)
        # With its environment at once: several are installed at a time.
        with chosen.for_install(
            self.session, self.live.workspace.id, new.label.replace("@", " ", 1)
        ):
            options, extras = (
                self._options(new, chosen),
                {k: getattr(new, k) for k in CapsuleExtras.model_fields},
            )
            options.provider_bindings, options.interfaces = chosen.bindings, new.interfaces or None
            Answers(options, extras).settle(self.session, module)
            project = next(
                (id for id, slug in self.live.projects.items() if slug == new.project), None
            )
            needs = (self._dependency(need) for need in declared_dependencies(new).values())
            request = InstallRequest(
                source=InstallSource(
                    name=entry.source,
                    url=source.url,
                    ref=new.ref or source.ref,
                    path=source.path,
                    auth_connection_id=self._git_connection(entry.source),
                ),
                capsule=InstallCapsule(
                    name=new.name,
                    environment=new.environment,
                    project_id=project,
                    auto_update=new.auto_update or None,
                ),
                options=options,
                preflight=inspected.preflight,
                variables=chosen.variables,
                dependencies=list(filter(None, needs)),
                **extras,
            )
            if state:
                with state.open("rb") as document:
                    request.initial_state_id = self.api.import_state(
                        self.live.workspace.id, document
                    ).id
            plan_id, run = install.submit(self.session, request)
        self._install_plans[run.id] = plan_id
        self.live.capsules[run.capsule_id or ""] = self.api.capsule(run.capsule_id or "")
        return run

    def update(
        self, entry: CapsuleEntry, capsule_id: str, secrets: Mapping[str, Any] = {}
    ) -> Run | None:
        """With the deployed commit, unless the file asks for what only another can have."""
        found = self.live.read(capsule_id)
        names = {*entry.variables, *entry.secret_variables, *entry.connections}
        has = {it.name for it in found.module.variables} | {
            it.label for it in found.module.provider_requirements
        }
        is_same = (self.wanted.whole(entry, found.module).ref, entry.module) == (
            found.ref,
            found.own.module_path,
        )
        report, module = found.report, found.module
        if not (is_same and names <= has and found.capsule.adopted_source_revision):
            report, module = self.newest(entry).report, self.newest(entry).module.model_copy()
        old, new = self.live.capsule_entry(found, entry.source), self.require_fit(entry, module)
        is_rewired, run = self._rewire(found, new), None
        has_secrets = any(not new.secret_variables.get(name, True) for name in secrets)
        if has_secrets or any(comparing.configuration_changes(old, new, found)):
            run = self._configure(found, new, report.source_snapshot_id, module, secrets)
        elif is_rewired:
            is_deployed = found.capsule.adopted_source_revision is not None
            run = self.api.plan(capsule_id, PlanRequest(deployed=is_deployed))
        if old.auto_update != new.auto_update:
            self.api.update_capsule(capsule_id, CapsulePatch(auto_update=new.auto_update))
        return run

    def _rewire(self, found: Deployed, new: CapsuleEntry) -> bool:
        asked, is_changed = declared_dependencies(new), False
        for dependency in (it for it in found.dependencies if it.sensitive or not it.former_state):
            if asked.pop(codec.canonical(self.live.dependency_entry(dependency)), None) is None:
                self.api.remove_dependency(dependency.id)
                is_changed = True
        for request in filter(None, (self._dependency(need) for need in asked.values())):
            self.api.add_dependency(found.capsule.id, request)
            is_changed = True
        return is_changed

    def _configure(
        self,
        found: Deployed,
        new: CapsuleEntry,
        snapshot_id: str,
        module: InstallModule,
        secrets: Mapping[str, Any],
    ) -> Run:
        chosen = self._configuration(new, module, found, secrets)
        options = self._options(new, chosen)
        options.interfaces = comparing.new_choices(new, found) or None
        extras = {
            k: getattr(new, k)
            for k in CapsuleExtras.model_fields
            if getattr(new, k) != (getattr(found.own, k) or None)
        }
        Answers(options, extras).settle(self.session, module, found.config)
        held = found.hidden - found.own.secret_variables.keys()
        kept = {
            *new.variables,
            *(held & new.secret_variables.keys() - chosen.secret_variables.keys()),
        }
        request = ReadoptionRequest(
            source_snapshot_id=snapshot_id,
            variable_patch=VariablePatch(
                set=new.variables, remove=sorted({*found.plain, *held} - kept)
            ),
            secrets=chosen.secrets or None,
            json_secrets=chosen.json_secrets or None,
            provider_bindings=chosen.bindings,
            options=options,
            expected=Expected(authority_guard=self.api.capsule(found.capsule.id).authority_guard),
            **extras,
        )
        return self.api.run(self.api.configure(found.capsule.id, request).plan_run_id)

    def gather(self, runs: list[Run]) -> None:
        if runs:
            request = GroupRequest(run_ids=[run.id for run in runs], run_group_id=self.group_id)
            self.group_id = self.api.group_runs(self.live.workspace.id, request).run_group.id

    def close_install(self, run: Run) -> None:
        """Once its plan has ended."""
        if plan_id := self._install_plans.pop(run.id, None):
            self.api.reconcile_install_plan(plan_id)

    def about(self, entry: CapsuleEntry, error: Exception) -> Stop:
        if str(error).startswith(f"{self.document.path}:") and isinstance(error, Stop):
            return error
        said = getattr(error, "message", error)
        line = self.document.line_of(self.document.place_of(entry))
        return Stop(f"{self.document.path}:{line}: {entry.label}: {said}")
