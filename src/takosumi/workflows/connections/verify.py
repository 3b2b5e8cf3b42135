"""Testing a Connection. The answer says whether the service was called or only the shape read."""

from string import Template

import httpx2
import sqlalchemy as sa

from takosumi.base.errors import Failure
from takosumi.base.git_url import GitUrl
from takosumi.ledger import access, connections, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.connections.catalog import Probe
from takosumi.ledger.oidc import keys
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.runner.git.command import Remote, checked_addresses
from takosumi.runner.git.mirror import list_refs
from takosumi.schemas.connections import ConnectionTest
from takosumi.workflows.services import Services
from takosumi.workflows.updates.sync import git_credential


def verify(s: Services, caller: Caller, connection_id: str) -> ConnectionTest:
    with s.database.read() as db:
        connection = access.load(db, caller, Action.WRITE, ConnectionRow, connection_id)
    if connections.status_of(connection) == "expired":
        return ConnectionTest(status="expired", checked="nothing", detail="It has expired.")
    result = try_secrets(s, caller, connection, connections.secrets_of(s.vault, connection))
    with s.database.write() as db:
        connections.record_test(db, caller, connection, result)
        if connections.pre_run_of(s.recipes, connection):
            # So that they are published before the first Run needs them.
            keys.current_and_next(db, s.vault, keys.RUN_ALGORITHM)
    return result


def try_secrets(
    s: Services, caller: Caller, connection: ConnectionRow, secrets: connections.Secrets
) -> ConnectionTest:
    hints, recipe = connections.hints_of(connection), connections.recipe_of(s.recipes, connection)
    if connection.kind and (url := _repository_of(s, connection)):
        guard = sources.guard_for(s.settings, caller.is_operator)
        return _call_git(s, Remote(GitUrl.parse(url), guard, git_credential(connection, secrets)))
    if connection.kind:
        return _shape_only("it names no repositoryUrl to try")
    if recipe is None:
        detail = "Its recipe was removed from this server. Make a new Connection."
        return ConnectionTest(status="pending", checked="nothing", detail=detail)
    if pre_run := connections.pre_run_of(s.recipes, connection):
        trust = f"the issuer {s.public_url} with the audience {pre_run.audience}"
        return _shape_only(f"only a Run gets a token, and the service must trust {trust}")
    # With a providerConfig the credential may be for another host than the recipe's.
    if recipe.probe and not hints.provider_config:
        return _call_probe(recipe.probe, secrets.values)
    return _shape_only("there is no call to make for it")


def _repository_of(s: Services, connection: ConnectionRow) -> str | None:
    """The one that it names, or else one that it is used for."""
    named = (connections.hints_of(connection).provider_settings or {}).get("repositoryUrl")
    with s.database.read() as db:
        used = db.first(sa.select(SourceRow).filter_by(auth_connection_id=connection.id))
    return named or (used.url if used else None)


def _shape_only(why: str) -> ConnectionTest:
    detail = f"Only its shape was checked, not the service: {why}. Its first use will tell."
    return ConnectionTest(status="verified", checked="shape", detail=detail)


def _call_git(s: Services, remote: Remote) -> ConnectionTest:
    try:
        checked_addresses(remote)
    except Failure as failure:
        return ConnectionTest(status="pending", checked="shape", detail=str(failure))
    try:
        list_refs(remote, s.settings.scratch_dir)
    except Failure as failure:
        return ConnectionTest(status="pending", checked="service", detail=str(failure))
    detail = f"The service was called: {remote.url.text} could be read."
    return ConnectionTest(status="verified", checked="service", detail=detail)


def _call_probe(probe: Probe, values: dict[str, str]) -> ConnectionTest:
    """The address is the recipe's, so the operator's, and needs no guard."""
    try:
        headers = {name: Template(text).substitute(values) for name, text in probe.headers.items()}
        answer = httpx2.get(probe.url, headers=headers, timeout=10)
    except KeyError:
        return _shape_only("the recipe's call is for another auth mode")
    except (httpx2.HTTPError, ValueError):  # their messages may quote a header
        return _shape_only(f"{probe.url} could not be called")
    if answer.status_code == 401:
        detail = f"The service was called: {probe.url} rejected the credential. Replace it."
        return ConnectionTest(status="pending", checked="service", detail=detail)
    if not answer.is_success:
        return _shape_only(f"{probe.url} answered {answer.status_code}, which proves nothing")
    detail = f"The service was called: {probe.url} accepted the credential."
    return ConnectionTest(status="verified", checked="service", detail=detail)
