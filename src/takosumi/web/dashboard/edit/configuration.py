"""A Capsule's variables and bindings: on its deployed commit, or fitted to another one."""

import secrets
from dataclasses import replace
from urllib.parse import urlencode

from fastapi import Response

from takosumi.base.errors import Conflict
from takosumi.ledger import capsules
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.changes import (
    ConfigurationRequest,
    Expected,
    ReadoptionRequest,
    VariablePatch,
)
from takosumi.schemas.installs import InstallOptions
from takosumi.schemas.sources import SyncRequest
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_of, form_errors, show
from takosumi.web.dashboard.module_form.form import ModuleForm, module_path
from takosumi.web.dashboard.module_form.submission import Submission, read
from takosumi.web.pages.rendering import redirect, translate
from takosumi.web.pages.routing import LargePage, Visit, router
from takosumi.workflows.dashboard.forms import edits
from takosumi.workflows.dashboard.forms.edits import CurrentConfiguration
from takosumi.workflows.dashboard.forms.inspection import inspect_module
from takosumi.workflows.updates import sync

routes = router(LargePage)


def _snapshot(visit: Visit, now: CurrentConfiguration, snapshot_id: str) -> SnapshotRow:
    with visit.s.database.read() as db:
        return snapshots.of_source(db, now.source, snapshot_id)


def _module_form(
    visit: Visit, now: CurrentConfiguration, snapshot_id: str, module: str, manifest: str
) -> ModuleForm:
    config, path = now.config, module_path(module) or now.config.module_path
    snapshot = _snapshot(visit, now, snapshot_id)
    found = inspect_module(visit.s, visit.caller, snapshot.id, path, config)
    return ModuleForm(
        visit, found, (manifest or config.manifest_use) == "ignore", config, now.supplied
    )


def _page(
    visit: Visit,
    place: WorkspaceContext,
    now: CurrentConfiguration,
    module_form: ModuleForm | None,
    problems: FormErrors,
) -> Response:
    return show(
        visit,
        place,
        "install/edit.html",
        status=problems.status,
        current=now,
        module_form=module_form,
        problems=problems,
        readopts=visit.request.url.path.endswith("/re-adopt"),
        key=secrets.token_urlsafe(12),
    )


def show_progress(
    visit: Visit,
    place: WorkspaceContext,
    now: CurrentConfiguration,
    fetch: RunRow,
    onward: str | None,
) -> Response:
    return show(
        visit,
        place,
        "install/progress.html",
        source=now.source,
        sync=fetch,
        capsule=now.capsule,
        onward=onward,
        way_back=f"/capsules/{now.capsule.id}",
    )


@routes.get("/capsules/{id}/edit")
def edit(visit: Visit, id: str, module: str = "", manifest: str = "") -> Response:
    now = visit.read(edits.current_configuration, visit.s, id)
    if now.needs_fix and now.newest.resolved_commit != now.deployed.resolved_commit:
        return redirect(f"/capsules/{id}/re-adopt")
    place = context_of(visit, now.capsule.workspace_id)
    module_form = (
        _module_form(visit, now, now.deployed.id, module, manifest) if place.can_write else None
    )
    return _page(visit, place, now, module_form, FormErrors())


@routes.get("/capsules/{id}/re-adopt")
def readopt(
    visit: Visit, id: str, run: str = "", snapshot: str = "", module: str = "", manifest: str = ""
) -> Response:
    """Takes the commit of `run` or `snapshot`, or else the newest that was fetched."""
    now, problems = visit.read(edits.current_configuration, visit.s, id), FormErrors()
    place = context_of(visit, now.capsule.workspace_id)
    if run:
        found = visit.read(edits.run_of_source, now.source, run)
        snapshot = found.source_snapshot_id or ""
        if found.kind == "source_sync" and (snapshot or found.stage in WORKING):
            onward = snapshot and f"/capsules/{id}/re-adopt?{urlencode({'snapshot': snapshot})}"
            return show_progress(visit, place, now, found, onward)
        problems.message = None if snapshot else found.error
    chosen = snapshot or now.newest.id
    module_form = _module_form(visit, now, chosen, module, manifest) if place.can_write else None
    return _page(visit, place, now, module_form, problems)


@routes.post("/capsules/{id}/re-adopt/fetch")
def fetch(visit: Visit, id: str) -> Response:
    now = visit.read(edits.current_configuration, visit.s, id)
    ref = _snapshot(visit, now, visit.field("snapshot")).ref
    request = SyncRequest(intent="manual_plan", capsule_id=id, ref=ref)
    run = visit.write(sync.request_sync, visit.s, now.source.id, request)
    return redirect(f"/capsules/{id}/re-adopt?run={run.id}")


def _request(
    now: CurrentConfiguration, module_form: ModuleForm, reading: Submission
) -> ConfigurationRequest:
    """A configuration plan where one can say it all, and otherwise a re-adoption."""
    found, touched = module_form.inspected, {*reading.variables, *reading.removed}
    plain = ConfigurationRequest(
        variable_patch=VariablePatch(set=reading.variables, remove=sorted(reading.removed)),
        provider_bindings=reading.bindings,
        expected=Expected(authority_guard=capsules.authority_guard(now.capsule)),
    )
    code = found.snapshot.ref, found.snapshot.resolved_commit, found.module.path
    is_same_code = code == (now.deployed.ref, now.deployed.resolved_commit, now.config.module_path)
    is_unasked = module_form.proposal and touched - {
        q.name for q in module_form.questions if q.asked
    }
    has_more = reading.secrets or reading.build or reading.options != InstallOptions()
    if is_same_code and not (is_unasked or has_more or module_form.new_grants):
        return plain
    kept = {name: ref for name, ref in now.config.secret_variables.items() if name not in touched}
    chosen = {"module_path": found.module.path, "secret_variables": kept}
    return ReadoptionRequest(
        **dict(plain) | ({"source_build": reading.build} if reading.build else {}),
        source_snapshot_id=found.snapshot.id,
        options=reading.options.model_copy(update=chosen),
    )


@routes.post("/capsules/{id}/edit")
@routes.post("/capsules/{id}/re-adopt")
def submit(visit: Visit, id: str) -> Response:
    now = visit.read(edits.current_configuration, visit.s, id)
    key = visit.s.vault.fingerprint([[k, str(v)] for k, v in visit.form.multi_items()])
    if run_id := visit.read(edits.planned_before, now.capsule, key):
        return redirect(f"/runs/{run_id}")
    is_edit = visit.request.url.path.endswith("/edit")
    snapshot_id = now.deployed.id if is_edit else visit.field("snapshot")
    module_form = _module_form(
        visit, now, snapshot_id, visit.field("module"), visit.field("manifest")
    )
    # What was changed counts from what the person saw, so nobody else's change is undone.
    seen = visit.read(configs.get, visit.s.vault, visit.field("config"))
    module_form.take(replace(module_form, config=seen).edits())
    with form_errors(visit) as problems:
        commit = module_form.inspected.snapshot.resolved_commit
        if (seen.id, visit.field("commit")) != (now.config.id, commit):
            changed = "The Capsule changed meanwhile. The form now shows that, with your edits."
            raise Conflict(translate(visit.request, changed))
        reading = read(module_form)
        if not module_form.errors:
            request = _request(now, module_form, reading)
            run_id = edits.submit(visit.s, visit.caller, now.capsule, key, request, reading.secrets)
            return redirect(f"/runs/{run_id}")
        problems.status = 400
    return _page(visit, context_of(visit, now.capsule.workspace_id), now, module_form, problems)
