"""The second step: the module's form, which ends in the Capsule's first plan."""

import shutil

from fastapi import Response
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from takosumi.base import files
from takosumi.base.errors import Conflict, Invalid, Refusal
from takosumi.ledger.workspaces import projects
from takosumi.schemas.installs import InstallCapsule, InstallRequest, InstallSource
from takosumi.web.dashboard.frame import Problems, caught, place_of, show
from takosumi.web.dashboard.install.repository import slug
from takosumi.web.dashboard.module_form.reading import Reading, read
from takosumi.web.dashboard.module_form.sheet import Sheet, module_path
from takosumi.web.pages.rendering import redirect, translate
from takosumi.web.pages.routing import UploadPage, Visit, router
from takosumi.workflows import state
from takosumi.workflows.dashboard.forms import drafts
from takosumi.workflows.dashboard.forms.drafts import Draft
from takosumi.workflows.dashboard.forms.survey import survey

routes = router(UploadPage)


def _sheet(visit: Visit, draft: Draft, module: str, manifest: str) -> Sheet:
    path = module_path(module or draft.answers.get("module"))
    found = survey(visit.s, visit.caller, draft.sync.source_snapshot_id or "", path)
    folder = "" if len(found.paths) == 1 else found.module.path.rpartition("/")[2]
    extra = {
        "name": slug(f"{draft.source.name} {folder}"),
        "environment": "production",
        "project": projects.default_id(draft.row.workspace_id),
        "auto_update": "",
    }
    ignores = (manifest or draft.answers.get("manifest")) == "ignore"
    return Sheet(visit, found, ignores, extra=extra, typed=draft.answers)


def _page(visit: Visit, id: str, sheet: Sheet, problems: Problems) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    return show(
        visit,
        place_of(visit, draft.row.workspace_id),
        "install/configure.html",
        status=problems.status,
        draft=draft,
        sheet=sheet,
        problems=problems,
        projects=visit.read(projects.list_projects, draft.row.workspace_id),
    )


@routes.get("/new/{id}/configure")
def configure(visit: Visit, id: str, module: str = "", manifest: str = "") -> Response:
    draft, problems = visit.read(drafts.get, visit.s, id), Problems()
    if draft.row.plan_run_id:
        return redirect(f"/runs/{draft.row.plan_run_id}")
    if plan_id := draft.row.install_plan_id:  # it was sent, and the answer never came
        with caught(visit) as problems:
            return redirect(f"/runs/{drafts.finish(visit.s, visit.caller, id, plan_id)}")
    if not draft.sync.source_snapshot_id:
        return redirect(f"/new/{id}")
    return _page(visit, id, _sheet(visit, draft, module, manifest), problems)


def _save(sheet: Sheet, id: str) -> None:
    where = {name: sheet.visit.field(name) for name in ("module", "manifest")}
    answers = dict.fromkeys(sheet.initial) | sheet.typed | where
    sheet.visit.write(drafts.save, sheet.visit.s, id, answers)


def _posted(visit: Visit, draft: Draft) -> Sheet:
    sheet = _sheet(visit, draft, visit.field("module"), visit.field("manifest"))
    sheet.typed = sheet.edits()
    return sheet


@routes.post("/new/{id}/save")
def save(visit: Visit, id: str) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    if draft.sync.source_snapshot_id:
        _save(_posted(visit, draft), id)
    return Response(status_code=204)


def _take_state(sheet: Sheet, draft: Draft) -> None:
    """An upload is kept at once, so that another field's error does not cost it."""
    visit, upload = sheet.visit, sheet.visit.form.get("state")
    if isinstance(upload, UploadFile) and upload.filename:
        with files.scratch(visit.s.settings.scratch_dir) as folder:
            with (folder / "upload").open("wb") as file:
                shutil.copyfileobj(upload.file, file)
            try:
                kept = state.import_state(
                    visit.s, visit.caller, draft.row.workspace_id, folder / "upload"
                )
            except Invalid:
                sheet.errors["state"] = "state"
                return
        visit.write(drafts.attach_state, draft.row.id, kept.id)
    elif visit.field("forget_state"):
        visit.write(drafts.attach_state, draft.row.id, None)
    elif draft.row.state_import_id and draft.state is None:
        sheet.errors["state"] = "old_state"


def _capsule(sheet: Sheet) -> InstallCapsule | None:
    visit = sheet.visit
    try:
        return InstallCapsule(
            name=visit.field("name").strip(),
            environment=visit.field("environment").strip(),
            project_id=visit.field("project")[:128].strip() or None,
            auto_update=bool(visit.field("auto_update")) or None,
        )
    except ValidationError as error:
        sheet.errors |= {str(item["loc"][0]): str(item["loc"][0]) for item in error.errors()}
        return None


def _request(
    draft: Draft, sheet: Sheet, capsule: InstallCapsule, reading: Reading
) -> InstallRequest:
    source = draft.source
    chosen = {"module_path": sheet.survey.module.path, "provider_bindings": reading.bindings}
    return InstallRequest(
        source=InstallSource.of(source, ref=source.default_ref, path=source.default_path),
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
    sheet = _posted(visit, draft)
    with caught(visit) as problems:
        try:
            reading, capsule = read(sheet), _capsule(sheet)
            _take_state(sheet, draft)
        finally:
            _save(sheet, id)
        if visit.field("commit") != sheet.survey.snapshot.resolved_commit:
            changed = "Another commit was fetched meanwhile. Check the form and send it again."
            raise Conflict(translate(visit.request, changed))
        if capsule and not sheet.errors:
            request = _request(draft, sheet, capsule, reading)
            try:
                run_id = drafts.submit(visit.s, visit.caller, draft, request, reading.secrets)
                return redirect(f"/runs/{run_id}")
            except Refusal as refusal:
                if refusal.reason != "duplicate_capsule":
                    raise
                sheet.errors["name"] = "taken"
        problems.status = 400
    return _page(visit, id, sheet, problems)
