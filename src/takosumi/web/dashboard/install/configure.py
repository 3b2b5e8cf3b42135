"""The second step: the module's form, which ends in the Capsule's first plan."""

import shutil

from fastapi import Response
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from takosumi.base import files
from takosumi.base.errors import Conflict, Invalid, Refusal
from takosumi.ledger.drafts import attach_state, save_answers
from takosumi.ledger.workspaces import projects
from takosumi.runner.estate.stacks import environment_of
from takosumi.schemas.installs import InstallCapsule, InstallRequest, InstallSource
from takosumi.web.dashboard.frame import FormErrors, context_of, form_errors, show
from takosumi.web.dashboard.install.repository import slug
from takosumi.web.dashboard.module_form.form import ModuleForm, module_path
from takosumi.web.dashboard.module_form.submission import Submission, read
from takosumi.web.pages.rendering import redirect, translate
from takosumi.web.pages.routing import UploadPage, Visit, router
from takosumi.workflows import state
from takosumi.workflows.dashboard.forms import drafts
from takosumi.workflows.dashboard.forms.drafts import Draft
from takosumi.workflows.dashboard.forms.inspection import inspect_module, likely_environment

routes = router(UploadPage)


def _module_form(visit: Visit, draft: Draft, module: str, manifest: str) -> ModuleForm:
    path = module_path(module or draft.answers.get("module"))
    found = inspect_module(visit.s, visit.caller, draft.sync.source_snapshot_id or "", path)
    environment = visit.read(likely_environment, draft.row.workspace_id, found.path_from_top)
    folder = "" if len(found.paths) == 1 else found.module.path.rpartition("/")[2]
    if folder == environment_of(found.path_from_top.split("/"), []):
        folder = ""  # `envs/dev` and `envs/prod` are one name in two environments
    extra = {
        "name": slug(f"{draft.source.name} {folder}"),
        "environment": environment,
        "project": projects.default_id(draft.row.workspace_id),
        "auto_update": "",
    }
    ignores = (manifest or draft.answers.get("manifest")) == "ignore"
    return ModuleForm(visit, found, ignores, extra=extra, typed=draft.answers)


def _page(visit: Visit, id: str, module_form: ModuleForm, problems: FormErrors) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    return show(
        visit,
        context_of(visit, draft.row.workspace_id),
        "install/configure.html",
        status=problems.status,
        draft=draft,
        module_form=module_form,
        problems=problems,
        projects=visit.read(projects.list_projects, draft.row.workspace_id),
    )


@routes.get("/new/{id}/configure")
def configure(visit: Visit, id: str, module: str = "", manifest: str = "") -> Response:
    draft, problems = visit.read(drafts.get, visit.s, id), FormErrors()
    if draft.row.plan_run_id:
        return redirect(f"/runs/{draft.row.plan_run_id}")
    if plan_id := draft.row.install_plan_id:  # it was sent, and the answer never came
        with form_errors(visit) as problems:
            return redirect(f"/runs/{drafts.finish(visit.s, visit.caller, id, plan_id)}")
    if not draft.sync.source_snapshot_id:
        return redirect(f"/new/{id}")
    return _page(visit, id, _module_form(visit, draft, module, manifest), problems)


def _save(module_form: ModuleForm, id: str) -> None:
    where = {name: module_form.visit.field(name) for name in ("module", "manifest")}
    answers = dict.fromkeys(module_form.initial) | module_form.typed | where
    module_form.visit.write(save_answers, module_form.visit.s.vault, id, answers)


def _posted(visit: Visit, draft: Draft) -> ModuleForm:
    module_form = _module_form(visit, draft, visit.field("module"), visit.field("manifest"))
    module_form.take(module_form.edits())
    return module_form


@routes.post("/new/{id}/save")
def save(visit: Visit, id: str) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    if draft.sync.source_snapshot_id:
        _save(_posted(visit, draft), id)
    return Response(status_code=204)


def _take_state(module_form: ModuleForm, draft: Draft) -> None:
    """An upload is kept at once, so that another field's error does not cost it."""
    visit, upload = module_form.visit, module_form.visit.form.get("state")
    if isinstance(upload, UploadFile) and upload.filename:
        with files.scratch(visit.s.settings.scratch_dir) as folder:
            with (folder / "upload").open("wb") as file:
                shutil.copyfileobj(upload.file, file)
            try:
                kept = state.import_state(
                    visit.s, visit.caller, draft.row.workspace_id, folder / "upload"
                )
            except Invalid:
                module_form.errors["state"] = "state"
                return
        visit.write(attach_state, draft.row.id, kept.id)
    elif visit.field("forget_state"):
        visit.write(attach_state, draft.row.id, None)
    elif draft.row.state_import_id and draft.state is None:
        module_form.errors["state"] = "old_state"


def _capsule(module_form: ModuleForm) -> InstallCapsule | None:
    visit = module_form.visit
    try:
        return InstallCapsule(
            name=visit.field("name").strip(),
            environment=visit.field("environment").strip(),
            project_id=visit.field("project")[:128].strip() or None,
            auto_update=bool(visit.field("auto_update")) or None,
        )
    except ValidationError as error:
        module_form.errors |= {str(item["loc"][0]): str(item["loc"][0]) for item in error.errors()}
        return None


def _request(
    draft: Draft, module_form: ModuleForm, capsule: InstallCapsule, reading: Submission
) -> InstallRequest:
    source = draft.source
    chosen = {
        "module_path": module_form.inspected.module.path,
        "provider_bindings": reading.bindings,
    }
    return InstallRequest(
        source=InstallSource.of(source, ref=draft.sync.ref, path=source.default_path),
        capsule=capsule,
        options=reading.options.model_copy(update=chosen),
        variables=reading.variables,
        source_build=reading.build,
    )


@routes.post("/new/{id}/configure")
def submit(visit: Visit, id: str) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    if draft.row.install_plan_id or not draft.sync.source_snapshot_id:
        return redirect(f"/new/{id}/configure")
    module_form = _posted(visit, draft)
    with form_errors(visit) as problems:
        try:
            reading, capsule = read(module_form), _capsule(module_form)
            _take_state(module_form, draft)
        finally:
            _save(module_form, id)
        if visit.field("commit") != module_form.inspected.snapshot.resolved_commit:
            changed = "Another commit was fetched meanwhile. Check the form and send it again."
            raise Conflict(translate(visit.request, changed))
        if capsule and not module_form.errors:
            request = _request(draft, module_form, capsule, reading)
            try:
                run_id = drafts.submit(visit.s, visit.caller, draft, request, reading.secrets)
                return redirect(f"/runs/{run_id}")
            except Refusal as refusal:
                if refusal.reason != "duplicate_capsule":
                    raise
                module_form.errors["name"] = "taken"
        problems.status = 400
    return _page(visit, id, module_form, problems)
