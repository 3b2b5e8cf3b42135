"""Turning a Source's pull-request plans on and off, and reaching its forge."""

import re
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.git_url import GitUrl
from takosumi.integrations.forges import FORGES
from takosumi.integrations.forges.common import Forge
from takosumi.integrations.forges.http import Api, ForgeError
from takosumi.ledger import access, activity, connections, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PullRequestRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.pull_requests import PullRequestSettings, PullRequestSetup
from takosumi.schemas.sources import bare_url
from takosumi.workflows.pull_requests import rounds
from takosumi.workflows.services import Services

_REPOSITORY = re.compile(r"(?!\.+/)[\w.-]+(/(?!\.+(/|$))[\w.-]+)+", re.ASCII)


def addresses(source_url: str, setup: PullRequestSetup) -> tuple[GitUrl, str]:
    """The API's URL and the repository's name, which the Source's URL usually gives away."""
    url, bare = GitUrl.parse(source_url), bare_url(source_url)
    path = unquote(urlsplit(bare).path if "://" in bare else bare.partition(":")[2]).strip("/")
    parts, api_path = path.split("/"), FORGES[setup.forge].api_path
    # GitLab's groups nest. On the others, anything before the owner is where the forge is served.
    above, name = ([], parts) if setup.forge == "gitlab" else (parts[:-2], parts[-2:])
    if setup.api_url:
        api = setup.api_url.rstrip("/")
    elif url.scheme == "file":
        raise Invalid("A file:// Source is on no forge. Give apiUrl and repository.")
    elif setup.forge == "github" and (url.host == "github.com" or url.host.endswith(".ghe.com")):
        api = f"https://api.{url.host}"
    elif url.scheme == "ssh":
        api = f"https://{url.host}{api_path}"
    else:
        api = "/".join([f"{url.scheme}://{urlsplit(bare).netloc}", *above]) + api_path
    if not re.fullmatch(r"https?://[!-~]+", api) or re.search("[?#]", api):
        raise Invalid(f"apiUrl must be an address such as https://git.example.com{api_path}.")
    if not _REPOSITORY.fullmatch(repository := setup.repository or "/".join(name)):
        raise Invalid("repository must be a name such as team/infra.")
    return GitUrl.parse(f"{api}/"), repository


def _token(db: Session, s: Services, workspace_id: str, connection_id: str, api: GitUrl) -> str:
    connection = connections.usable(db, workspace_id, connection_id)
    if connection.kind != "source_git_https_token":
        raise Invalid(f"Connection {connection_id} is not a Git token. Choose one that is.")
    if named := (connections.hints_of(connection).provider_settings or {}).get("repositoryUrl"):
        home = GitUrl.parse(named)
        if api.host not in (home.host, f"api.{home.host}") or api.port != home.port:
            raise Invalid(f"Connection {connection_id} is for {named}, so not for {api.text}.")
    (token,) = connections.secrets_of(s.vault, connection).values.values()
    return token.strip()


def require(db: Session, source_id: str) -> ForgeLinkRow:
    link, source = db.find(ForgeLinkRow, source_id), db.get(SourceRow, source_id)
    if link is None:
        message = "The Source's pull-request plans are off. Turn them on first."
        raise Conflict(message, reason="pull_request_plans_off")
    sources.require_enabled(source)
    if db.get(WorkspaceRow, source.workspace_id).archived_at:
        raise Conflict("The Workspace is archived.", reason="workspace_archived")
    return link


def forge_of(db: Session, s: Services, link: ForgeLinkRow) -> Forge:
    url, guard = GitUrl.parse(f"{link.api_url}/"), sources.guard_for(s.settings, link.by_operator)
    url.check(guard)
    token = _token(db, s, link.workspace_id, link.connection_id, url)
    return FORGES[link.forge](Api(link.api_url, guard, token), link.repository)


def _status_name(db: Session, source: SourceRow) -> str:
    """Two Sources of one repository must not overwrite each other's verdict."""
    name = f"takosumi/{db.get(WorkspaceRow, source.workspace_id, lock=True).handle}/{source.name}"
    is_taken = db.first(sa.select(ForgeLinkRow).filter_by(status_name=name[:200]))
    return f"{name[:200]}/{source.id}" if is_taken else name[:200]


def _pull_requests(db: Session, source_id: str) -> list[PullRequestRow]:
    query = sa.select(PullRequestRow).filter_by(source_id=source_id).order_by(PullRequestRow.id)
    return db.all(query.where(PullRequestRow.stage != "closed").with_for_update(key_share=True))


def turn_on(
    s: Services, caller: Caller, source_id: str, setup: PullRequestSetup
) -> PullRequestSettings:
    """The token is tried first, so that a mistake shows now and not on the next pull request."""
    guard = sources.guard_for(s.settings, caller.is_operator)
    with s.database.read() as db:
        source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
        access.refuse_apps(caller)
        access.load_within(db, source.workspace_id, ConnectionRow, setup.connection_id)
        url, repository = addresses(source.url, setup)
        url.check(guard)
        token = _token(db, s, source.workspace_id, setup.connection_id, url)
    api = Api(url.text.rstrip("/"), guard, token)
    forge = FORGES[setup.forge](api, repository)
    try:
        account = forge.account()
        forge.default_branch()
    except ForgeError as error:
        raise Conflict(str(error), reason="forge_call_failed") from None
    place = {"forge": setup.forge, "api_url": api.url, "repository": repository}
    values = place | {
        "connection_id": setup.connection_id,
        "by_operator": caller.is_operator,
        "account": account.login,
        "paused_until": None,
    }
    with s.database.write() as db:
        access.require(db, caller, Action.WRITE, source.workspace_id)
        name = _status_name(db, source)
        db.insert_new(
            ForgeLinkRow, id=source.id, workspace_id=source.workspace_id, status_name=name, **values
        )
        link = db.update(ForgeLinkRow, source.id, **values)
        # The account or the repository may be another, so comments are looked for afresh.
        mine = sa.update(PullRequestRow).filter_by(source_id=source.id)
        db.execute(mine.values(comment_id=None, updated_at=PullRequestRow.updated_at))
        for row in _pull_requests(db, source.id):
            if row.forge_error:
                rounds.ask(db, s, row)
        activity.record(db, caller.account_id, "source.pull_requests_on", source, **place)
    return PullRequestSettings.of(link)


def turn_off(db: Session, caller: Caller, source_id: str) -> None:
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
    if db.delete(ForgeLinkRow, ForgeLinkRow.id == source.id):
        rows = _pull_requests(db, source.id)
        rounds.stop_runs(db, [id for row in rows for id in row.run_ids], caller.account_id)
        for row in rows:
            if row.stage != "started":
                rounds.begin(db, row, "skipped", go_ahead_by=None, hold=None)
        activity.record(db, caller.account_id, "source.pull_requests_off", source)


def get(db: Session, caller: Caller, source_id: str) -> PullRequestSettings | None:
    link = db.find(ForgeLinkRow, access.load(db, caller, Action.READ, SourceRow, source_id).id)
    return PullRequestSettings.of(link) if link else None
