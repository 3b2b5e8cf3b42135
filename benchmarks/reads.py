"""Authenticated reads, against the same server's empty endpoint."""

from statistics import median

from benchmarks.measuring import Figure, mirror_in, serving, wrk
from benchmarks.seeding import seed


def measure(folder):
    with serving(folder / "server", mirror_in(folder)) as server:
        api, capsule = seed(server, 100)
        token, root = api.with_token().token, f"{server.url}/api/v1"
        for name, path, target in (
            ("Read a Capsule", f"/capsules/{capsule.id}", 0.15),
            ("Read a Workspace", api.home, 0.15),
            ("Read a page of 50 Capsules", f"{api.home}/capsules?limit=50", 0.03),
            ("Read a page of 50 Runs", f"{api.home}/runs?limit=50", 0.03),
            ("Read a page of 50 activity events", f"{api.home}/activity?limit=50", 0.03),
        ):
            urls = (root + path, f"{server.url}/livez")
            rounds = [[wrk(url, token, 1)[0] for url in urls] for _ in range(3)]
            read, empty = map(median, zip(*rounds, strict=True))
            yield Figure(name, read / empty, f"{read:.0f}/s, /livez {empty:.0f}/s", at_least=target)
