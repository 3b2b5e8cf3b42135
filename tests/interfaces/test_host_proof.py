import re
import socketserver
import threading
from datetime import timedelta

import dns.message
import dns.rcode
import dns.rrset
import pytest
import sqlalchemy as sa

from takosumi.base.ids import now
from takosumi.ledger.tables.interfaces import HostProofRow
from takosumi.workflows.interfaces import proofs
from tests.support.inside import Inside
from tests.support.interfaces import Declared, literal, spec, surface


class Zone(socketserver.UDPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.records, self.failing = {}, False

    def finish_request(self, request, address):
        query = dns.message.from_wire(request[0])
        answer, name = dns.message.make_response(query), query.question[0].name
        if self.failing or str(name) not in self.records:
            answer.set_rcode(dns.rcode.SERVFAIL if self.failing else dns.rcode.NXDOMAIN)
        else:
            answer.answer.append(
                dns.rrset.from_text(name, 0, "IN", "TXT", f'"{self.records[str(name)]}"')
            )
        request[1].sendto(answer.to_wire(), address)


@pytest.fixture
def zone():
    with Zone() as zone:
        threading.Thread(target=zone.serve_forever, args=(0.01,), daemon=True).start()
        yield zone
        zone.shutdown()


@pytest.fixture(scope="module")
def inside(tmp_path_factory, mirror):
    return Inside(tmp_path_factory.mktemp("proofs"), mirror)


@pytest.mark.slow
def test_a_txt_record_proves_a_host_for_one_owner_until_it_is_gone(inside, zone):
    inside.services.settings.dns_servers = [f"127.0.0.1:{zone.server_address[1]}"]
    # The guard refuses this name unasked, so no HTTPS request is made.
    mine, theirs = (
        Declared.new(inside.api(), spec(literal("https://app.localhost/x"))) for _ in "ab"
    )
    told = [
        made.bind("someone", delivery="oauth2").status.conditions[0].message
        for made in (mine, theirs)
    ]
    challenge, other = (re.search(r"takosumi-host-proof=\w+", text)[0] for text in told)
    assert challenge != other and "_takosumi.app.localhost" in told[0]

    def phases_at_the_next_check():
        with inside.database.write() as db:
            db.execute(sa.update(HostProofRow).values(check_at=now() - timedelta(seconds=1)))
        proofs.check_due(inside.services)
        return [made.bindings[0].status.phase for made in (mine, theirs)]

    zone.records["_takosumi.app.localhost."] = challenge
    assert phases_at_the_next_check() == ["Ready", "NotReady"]
    zone.failing = True
    assert phases_at_the_next_check() == ["Ready", "NotReady"]
    zone.failing, zone.records = False, {}
    assert phases_at_the_next_check() == ["NotReady", "NotReady"]


def test_listing_ui_surfaces_takes_one_query_and_writes_nothing(inside):
    api = inside.api()
    for _ in range(3):
        Declared.new(api, surface(literal("https://127.0.0.1/"))).bind(
            api.workspace.ownerUserId, "ui.open"
        )
    pat = inside.client(api.with_token().token)

    with inside.statements() as seen:
        assert len(pat.get(f"{api.home}/ui-surfaces").interfaces) == 3
        inside.services.token_usage.wait()

    assert all(statement.startswith("SELECT") for statement in seen)
    assert sum("interface_bindings" in statement for statement in seen) == 1
