"""Checking that an Interface's owner controls the host that its tokens are sent to."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import dns.exception
import dns.resolver
import httpx2
from dns.nameserver import Do53Nameserver

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden
from takosumi.base.fetch import fetch_text
from takosumi.base.network import BlockedAddress, Guard
from takosumi.ledger import access, interfaces
from takosumi.ledger.access import Caller
from takosumi.ledger.interfaces import hosts
from takosumi.ledger.tables.interfaces import HostProofRow, InterfaceRow
from takosumi.schemas.interfaces import HostProof
from takosumi.workflows.interfaces import declare, resolve
from takosumi.workflows.services import Services

_SECONDS = 5


def _in_dns(s: Services, name: str, challenge: str) -> bool | None:
    """None if there was no answer."""
    if re.fullmatch(r"[\d.]+|.*:.*", name):
        return False  # an address has no records
    try:
        resolver = dns.resolver.Resolver(configure=not s.settings.dns_servers)
        if s.settings.dns_servers:
            servers = (urlsplit(f"//{server}") for server in s.settings.dns_servers)
            resolver.nameservers = [Do53Nameserver(u.hostname or "", u.port or 53) for u in servers]
        answer = resolver.resolve(f"_takosumi.{name.rstrip('.')}.", "TXT", lifetime=_SECONDS)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return False
    except dns.exception.DNSException:
        return None
    return any(b"".join(record.strings).strip() == challenge.encode() for record in answer)


def _over_https(s: Services, host: str, challenge: str) -> bool | None:
    guard = Guard(tuple(s.settings.git_allowed_hosts))
    try:
        status, text = fetch_text(
            guard, f"https://{host}{hosts.WELL_KNOWN}", limit=16384, seconds=_SECONDS
        )
    except (OSError, httpx2.InvalidURL):
        return None
    return None if status >= 500 else status == 200 and challenge in text.split()


def _refresh_interfaces(db: Session, s: Services, proof: HostProofRow) -> HostProof:
    for interface in hosts.interfaces_using(db, proof):
        if not hosts.is_proved(proof):  # also without a Binding, or it would block the next holder
            hosts.release_audience(db, interface.id)
        resolve.refresh(db, s, interface)
    return hosts.view(s.vault, proof)


def _check(s: Services, proof: HostProofRow) -> HostProof:
    challenge, answers = hosts.challenge(s.vault, proof), list[bool | None]()
    blocked = None
    if not proof.granted:
        answers.append(_in_dns(s, urlsplit(f"//{proof.host}").hostname or "", challenge))
        try:
            answers.append(answers[0] or _over_https(s, proof.host, challenge))
        except BlockedAddress as refusal:
            blocked = f"The address guard did not let the server look over HTTPS: {refusal.message}"
    found = True if True in answers else None if None in answers else False
    with s.database.write() as db:
        interfaces.lock(db, proof.workspace_id)
        shown = _refresh_interfaces(db, s, hosts.record_check(db, proof.id, found))
    return shown.model_copy(update={"blocked": blocked})


def check_due(s: Services) -> None:
    with s.database.read() as db:
        if not (ids := hosts.due_ids(db)):
            return
    with s.database.write() as db:
        taken = hosts.take_for_check(db, ids)
    with ThreadPoolExecutor(8, "host-proof") as pool:
        list(pool.map(lambda proof: _check(s, proof), taken))


def _proof(db: Session, interface: InterfaceRow) -> HostProofRow:
    if interface.resource_uri is None:
        message = "The Interface has no resource URI: it is not Resolved, or names no HTTPS input."
        raise Conflict(message, code="conflict")
    return hosts.ensure_proof(db, interface)


def pending_proof(db: Session, caller: Caller, s: Services, id: str) -> HostProof | None:
    """The proof that the Interface's oauth2 Bindings wait for, if they do."""
    proof = hosts.find_proof(db, interfaces.load(db, caller, id, None))
    return hosts.view(s.vault, proof) if proof and not hosts.is_proved(proof) else None


def check_now(s: Services, caller: Caller, id: str) -> HostProof:
    with s.database.write() as db:
        proof = _proof(db, declare.lock(db, caller, id))
    return _check(s, proof)


def grant(db: Session, caller: Caller, s: Services, id: str, granted: bool) -> HostProof:
    interface = declare.lock(db, caller, id)
    if not caller.is_operator:
        raise Forbidden("Only an operator can vouch for a host. Publish the challenge instead.")
    access.require_whole_account(caller)  # the host may be another Workspace's
    proof = hosts.record_grant(db, _proof(db, interface), granted, caller.account_id)
    return _refresh_interfaces(db, s, proof)
