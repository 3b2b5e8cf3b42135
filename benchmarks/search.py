"""Searching 100,000 resources, against a tenth of that."""

from statistics import median

import sqlalchemy as sa

from benchmarks.measuring import Figure, mirror_in, serving, timed
from takosumi.base.ids import new_id
from takosumi.ledger.state import resources
from takosumi.ledger.tables.capsules import CapsuleRow
from tests.support.repository import Repository, echo

_EACH = 200
_TYPES = ("aws_instance", "aws_s3_bucket", "aws_iam_role", "aws_route", "cloudflare_record")
# Each fills a page at both sizes, or else finds the same few.
_QUERIES = (
    {},
    {"type": "aws_s3_bucket"},
    {"type": "aws_s3_*"},
    {"provider": "cloudflare"},
    {"module": "part3"},
    {"q": "bucket"},
    {"q": "st7x42y"},
    {"q": "nowhere"},
    {"type": "aws_none"},
)


def _entries(number):
    for n in range(_EACH):
        kind, module = _TYPES[n % len(_TYPES)], f"module.part{n % 7}"
        source = f"registry.opentofu.org/acme/{kind.partition('_')[0]}"
        yield resources.Entry(
            f'{module}.{kind}.this["host{number}x{n}y"]', kind, module, source, False
        )


def _seeded(server, count):
    api, code = server.api(), Repository(server.folder / "code")
    code.commit({"main.tf": echo()})
    capsule_id = api.deploy(code).id
    with server.database.write() as db:
        original = db.get(CapsuleRow, capsule_id)._asdict()
        for number in range(count // _EACH):
            copy = original | {"id": new_id("cap"), "name": f"capsule-{number}"}
            db.connection.execute(sa.insert(CapsuleRow), [copy])
            resources.write(db, db.get(CapsuleRow, copy["id"]), _entries(number))
    return lambda query: api.get(f"{api.home}/resources", **query)


def measure(folder):
    mirror = mirror_in(folder)
    with serving(folder / "small", mirror) as small, serving(folder / "large", mirror) as large:
        readers = _seeded(small, 10_000), _seeded(large, 100_000)
        for query in _QUERIES:
            rounds = [[timed(read, query)[0] * 1000 for read in readers] for _ in range(41)]
            few, many = map(median, zip(*rounds, strict=True))
            yield Figure(
                f"resources {query}", many / few, f"{many:.1f} ms, a tenth {few:.1f} ms", 1.3
            )
