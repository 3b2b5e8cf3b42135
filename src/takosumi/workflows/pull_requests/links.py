"""Turning a Source's pull-request plans on and off, and reaching its forge."""

import re
from urllib.parse import unquote, urlsplit

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.git_url import GitUrl
from takosumi.integrations.forges import FORGES
from takosumi.integrations.forges.common import Forge
from takosumi.integrations.forges.http import Api, ForgeError
from takosumi.ledger import access, activity, connections, pull_requests, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.pull_requests import forge_links
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.pull_requests import ForgeLinkRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.pull_requests import PullRequestSettings, PullRequestSetup
from takosumi.schemas.sources import bare_url
from takosumi.workflows.pull_requests import lifecycle
from takosumi.workflows.services import Services

_REPOSITORY = re.compile(r"(?!\.+/)[\w.-]+(/(?!\.+(/|$))[\w.-]+)+", re.ASCII)


def api_and_repository(source_url: str, setup: PullRequestSetup) -> tuple[GitUrl, str]:
    """The Source's URL usually gives both away."""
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
        raise Invalid(f"{connections.label(connection)} is not a Git token. Choose one that is.")
    if named := (connections.hints_of(connection).provider_settings or {}).get("repositoryUrl"):
        home = GitUrl.parse(named)
        if api.host not in (home.host, f"api.{home.host}") or api.port != home.port:
            raise Invalid(f"{connections.label(connection)} is for {named}, not {api.text}.")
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


def turn_on(
    s: Services, caller: Caller, source_id: str, setup: PullRequestSetup
) -> PullRequestSettings:
    """The token is tried first, so that a mistake shows now and not on the next pull request."""
    guard = sources.guard_for(s.settings, caller.is_operator)
    with s.database.read() as db:
        source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
        access.refuse_apps(caller)
        access.load_within(db, source.workspace_id, ConnectionRow, setup.connection_id)
        url, repository = api_and_repository(source.url, setup)
        url.check(guard)
        token = _token(db, s, source.workspace_id, setup.connection_id, url)
    api = Api(url.text.rstrip("/"), guard, token)
    forge = FORGES[setup.forge](api, repository)
    try:
        account = forge.account()
        repository_id = forge.read_repository().id
    except ForgeError as error:
        raise Conflict(str(error), reason="forge_call_failed") from None
    with s.database.write() as db:
        access.require(db, caller, Action.WRITE, source.workspace_id)
        link = forge_links.save(
            db,
            source,
            setup,
            api_url=api.url,
            repository=repository,
            repository_id=repository_id,
            account=account.login,
            by_operator=caller.is_operator,
        )
        for row in pull_requests.lock_open(db, source.id):
            if row.forge_error:
                lifecycle.enqueue_refresh(db, s, row)
        facts = {"forge": link.forge, "api_url": link.api_url, "repository": link.repository}
        shown = {"details": link.details, "trustedBots": link.trusted_bots}
        activity.record(
            db, caller.account_id, "source.pull_requests_on", source, None, **facts, **shown
        )
    return PullRequestSettings.of(link)


def turn_off(db: Session, caller: Caller, source_id: str) -> None:
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
    if forge_links.remove(db, source.id):
        rows = pull_requests.lock_open(db, source.id)
        lifecycle.cancel_plans(db, [id for row in rows for id in row.run_ids], caller.account_id)
        for row in rows:
            if row.stage != "started":
                pull_requests.skip(db, row, revoke_go_ahead=True)
            else:
                pull_requests.set_plans(db, row, row.run_ids, [])
        activity.record(db, caller.account_id, "source.pull_requests_off", source)


def get(db: Session, caller: Caller, source_id: str) -> PullRequestSettings | None:
    link = db.find(ForgeLinkRow, access.load(db, caller, Action.READ, SourceRow, source_id).id)
    return PullRequestSettings.of(link) if link else None
