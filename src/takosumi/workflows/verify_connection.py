"""Testing a Connection. The answer says whether the service was called or only the shape read."""

from string import Template

import httpx2

from takosumi.base.errors import Failure
from takosumi.base.git_url import GitUrl
from takosumi.ledger import access, connections, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.connections.catalog import Probe
from takosumi.ledger.oidc import keys
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.runner.git.command import Remote, checked_addresses
from takosumi.runner.git.mirror import list_refs
from takosumi.schemas.connections import ConnectionTest
from takosumi.workflows.services import Services
from takosumi.workflows.updates.sync import git_credential


def verify(s: Services, caller: Caller, connection_id: str) -> ConnectionTest:
    with s.database.read() as db:
        connection = access.load(db, caller, Action.WRITE, ConnectionRow, connection_id)
    guard = sources.guard_for(s.settings, caller.is_operator)
    if connections.status_of(connection) == "expired":
        return ConnectionTest(status="expired", checked="nothing", detail="It has expired.")
    hints = connections.hints_of(connection)
    recipe = connections.recipe_of(s.recipes, connection)
    pre_run = connections.pre_run_of(s.recipes, connection)
    if connection.kind and (url := (hints.provider_settings or {}).get("repositoryUrl")):
        result = _call_git(s, Remote(GitUrl.parse(url), guard, git_credential(s, connection)))
    elif connection.kind:
        result = _shape_only("it names no repositoryUrl to try")
    elif recipe is None:
        detail = "Its recipe was removed from this server. Make a new Connection."
        result = ConnectionTest(status="pending", checked="nothing", detail=detail)
    elif pre_run:
        trust = f"the issuer {s.public_url} with the audience {pre_run.audience}"
        result = _shape_only(f"only a Run gets a token, and the service must trust {trust}")
    elif recipe.probe and not hints.provider_config:
        result = _call_probe(recipe.probe, connections.secrets_of(s.vault, connection).values)
    else:
        # With a providerConfig the credential may be for another host than the recipe's.
        result = _shape_only("there is no call to make for it")
    with s.database.write() as db:
        connections.record_test(db, caller, connection.id, result)
        if pre_run:  # so that they are published before the first Run needs them
            keys.current_and_next(db, s.vault, keys.RUN_ALGORITHM)
    return result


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
