"""The first step: which repository, and the wait while it is fetched."""

import re
import secrets
from urllib.parse import quote, urlencode

from fastapi import Response
from pydantic import ValidationError

from takosumi.base.errors import Invalid
from takosumi.base.git_url import GitUrl
from takosumi.base.paging import Window
from takosumi.ledger import access, workspaces
from takosumi.ledger.access import Action
from takosumi.ledger.runs.stages import WORKING
from takosumi.schemas.sources import SourceCreate, repository_name
from takosumi.web.dashboard import connection_form
from takosumi.web.dashboard.frame import (
    FormErrors,
    WorkspaceContext,
    context_named,
    context_of,
    form_errors,
    show,
)
from takosumi.web.dashboard.module_form.form import module_path
from takosumi.web.dashboard.module_form.submission import connect
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import LargePage, Visit, router
from takosumi.workflows.dashboard.forms import drafts, inspection
from takosumi.workflows.dashboard.forms.drafts import Draft

routes = router(LargePage)
_FIELDS = {"url": "git", "default_ref": "ref", "default_path": "path"}
_NEW_CREDENTIALS = {"token": "source_git_https_token", "key": "source_git_ssh_key"}
_FOLDER_PAGE = re.compile(
    r"(https://(?:github\.com/[^/]+/[^/]+|[^?#]+?(?=/-/)))(?:/-)?/tree/([^/?#]+)/?([^?#]*)"
)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:100] or "capsule"


def _understood(git: str, ref: str, path: str) -> dict[str, str]:
    """People paste what their browser or their shell shows."""
    if re.match(r"[\w-]+(\.[\w-]+)+/", git):
        git = f"https://{git}"
    elif git.startswith("/"):
        git = f"file://{quote(git)}"
    if page := _FOLDER_PAGE.fullmatch(git):
        git, ref, path = page[1], ref or page[2], path or page[3]
    return {"git": git, "ref": ref, "path": path}


def _form(
    visit: Visit,
    place: WorkspaceContext,
    typed: dict[str, str],
    problems: FormErrors | None = None,
    draft: Draft | None = None,
) -> Response:
    problems, workspace_id = problems or FormErrors(), place.workspace.id
    if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/]*@", typed["git"]):
        typed["git"] = re.sub(r"(?<=://)[^/]*@", "", typed["git"], count=1)
    offered = connection_form.kinds(visit)
    return show(
        visit,
        place,
        "install/repository.html",
        status=problems.status,
        typed=typed,
        posted=visit.form,
        problems=problems,
        draft=draft,
        key=visit.field("key") or secrets.token_urlsafe(12),
        carried=urlencode({name: typed[name] for name in _FIELDS.values() if typed[name]}),
        kinds={choice: offered[id] for choice, id in _NEW_CREDENTIALS.items()},
        credentials=visit.read(inspection.git_credentials, workspace_id) if place.can_write else [],
        unfinished=[] if draft else visit.read(drafts.unfinished, visit.s, workspace_id),
    )


def _likeliest(visit: Visit) -> str | None:
    """The most recent Workspace in which the person may deploy, or else any of theirs."""
    with visit.s.database.read() as db:
        mine = workspaces.list_workspaces(db, visit.caller, Window(), "updated_desc").workspaces
        for workspace in mine:
            if access.role_of(db, visit.caller.account_id, workspace.id) in Action.WRITE.roles:
                return workspace.id
    return mine[0].id if mine else None


@routes.get("/install")
@routes.get("/new")
def new(
    visit: Visit, workspace: str = "", git: str = "", ref: str = "", path: str = ""
) -> Response:
    """A link from elsewhere only fills in the form."""
    if workspace:
        place = context_named(visit, workspace)
    elif workspace_id := _likeliest(visit):
        place = context_of(visit, workspace_id)
    else:
        return redirect("/workspaces/new")
    return _form(visit, place, {"git": git, "ref": ref, "path": path, "credential": ""})


def _wanted(
    visit: Visit, place: WorkspaceContext, typed: dict[str, str], errors: dict[str, str]
) -> SourceCreate | None:
    given = {name: typed[field] for name, field in _FIELDS.items() if typed[field]}
    try:
        GitUrl.parse(typed["git"])
        name = slug(repository_name(typed["git"]))
        wanted = SourceCreate(workspace_id=place.workspace.id, name=name, **given)
    except Invalid:
        errors["git"] = "userinfo" if re.match(r"\w+://[^/]*@", typed["git"]) else "git"
        return None
    except ValidationError as error:
        fields = [_FIELDS.get(str(item["loc"][0]), "git") for item in error.errors()]
        errors |= {field: field for field in fields}
        return None
    if (choice := typed["credential"]) in _NEW_CREDENTIALS:
        made = connect(visit, place.workspace.id, f"{choice}/")
        if isinstance(made, str):
            errors[f"{choice}/"] = made
            return None
        typed["credential"] = made.id
    wanted.auth_connection_id = typed["credential"] or None
    return wanted


def _fetch(visit: Visit, place: WorkspaceContext, draft: Draft | None) -> Response:
    visit.read(access.require, Action.WRITE, place.workspace.id)
    typed = _understood(*(visit.field(name).strip() for name in _FIELDS.values()))
    typed["credential"] = visit.field("credential")
    with form_errors(visit) as problems:
        if wanted := _wanted(visit, place, typed, problems.fields):
            if draft:
                visit.write(drafts.fetch_again, visit.s, draft.row.id, wanted)
                return redirect(f"/new/{draft.row.id}")
            made = visit.write(drafts.begin, visit.s, visit.field("key"), wanted)
            return redirect(f"/new/{made}")
        problems.status = 400
    return _form(visit, place, typed, problems, draft)


@routes.post("/new")
def begin(visit: Visit) -> Response:
    return _fetch(visit, context_named(visit, visit.field("workspace")), None)


@routes.get("/new/{id}")
def progress(visit: Visit, id: str) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    if draft.row.install_plan_id:
        return redirect(f"/new/{id}/configure")
    if not (draft.sync.stage in WORKING or draft.sync.source_snapshot_id):
        return redirect(f"/new/{id}/repository")
    return show(
        visit,
        context_of(visit, draft.row.workspace_id),
        "install/progress.html",
        capsule=None,
        source=draft.source,
        sync=draft.sync,
        onward=f"/new/{id}/configure" if draft.sync.source_snapshot_id else None,
        way_back=f"/new/{id}/repository",
    )


@routes.get("/new/{id}/repository")
def repository(visit: Visit, id: str) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    source = draft.source
    typed = {
        "git": source.url,
        "ref": "" if draft.sync.ref == "HEAD" else draft.sync.ref or "",
        "path": "" if source.default_path == "." else source.default_path,
        "credential": source.auth_connection_id or "",
    }
    place = context_of(visit, draft.row.workspace_id)
    return _form(visit, place, typed, FormErrors(message=draft.sync.error), draft)


@routes.post("/new/{id}/repository")
def change_repository(visit: Visit, id: str) -> Response:
    draft = visit.read(drafts.get, visit.s, id)
    return _fetch(visit, context_of(visit, draft.row.workspace_id), draft)


@routes.post("/new/{id}/fetch")
def fetch_again(visit: Visit, id: str) -> Response:
    visit.write(drafts.fetch_again, visit.s, id)
    return redirect(f"/new/{id}")


@routes.post("/new/{id}/widen")
def widen(visit: Visit, id: str) -> Response:
    name = slug(repository_name(visit.read(drafts.get, visit.s, id).source.url))
    visit.write(drafts.widen, visit.s, id, name, module_path(visit.field("module")))
    return redirect(f"/new/{id}")


@routes.post("/new/{id}/discard")
def discard_draft(visit: Visit, id: str) -> Response:
    place = context_of(visit, visit.write(drafts.discard, visit.s, id))
    return redirect(f"/new?workspace={place.workspace.handle}")
