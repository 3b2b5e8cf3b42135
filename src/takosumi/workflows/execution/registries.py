"""A module names the hosts that its providers come from, so those pass the URL guard too."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from takosumi.ledger import sources
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.schemas.modules import DEFAULT_REGISTRY
from takosumi.workflows.services import Services


def check(s: Services, run: RunRow, providers: Iterable[str]) -> None:
    hosts = {provider.partition("/")[0] for provider in providers} - {DEFAULT_REGISTRY}
    if s.settings.provider_mirror or not hosts:
        return
    with s.database.read() as db:
        guard = sources.guard_for(s.settings, db.get(SourceRow, run.source_id).by_operator)
    for host in map(urlsplit, (f"//{host}" for host in hosts)):
        guard.resolve(host.hostname or "", host.port or 443)
