"""A commit to one of 100 auto-updated Capsules in a repository, against one with only that one."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.measuring import Figure, mirror_in, serving, timed
from tests.support.repository import Repository, echo

_CAPSULES, _ROUNDS = 100, 9


def _stack(number, release):
    return {f"stacks/s{number}/main.tf": echo(f'"{number} {release}"')}


class Estate:
    def __init__(self, folder, api, count):
        self.api, self.code = api, Repository(folder)
        self.code.commit({k: v for n in range(count) for k, v in _stack(n, "first").items()})
        self.touched = self._deploy(0)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(self._deploy, range(1, count)))
        source = self.touched.sourceId
        self.hook = f"{api.url}/hooks/sources/{source}"
        self.secret = api.post(f"/sources/{source}/hook-secret").hookSecret
        self.seen = {run.id for run in self._runs(500)}

    def _deploy(self, number):
        place = {"name": f"s{number}", "modulePath": f"stacks/s{number}"}
        return self.api.deploy(self.code, capsule={"autoUpdate": True}, **place)

    def _runs(self, limit):
        return self.api.get(f"{self.api.home}/runs", limit=limit).runs

    def push(self):
        """From the forge's webhook until no Run is at work. Returns the number of Runs."""
        headers = {"Authorization": f"Bearer {self.secret}"}
        self.api.http.post(self.hook, headers=headers).raise_for_status()
        limit = 4
        while True:
            new = [run for run in self._runs(limit) if run.id not in self.seen]
            if working := [run for run in new if run.status in ("queued", "running")]:
                self.api.wait(working[0])
            elif len(new) == limit:
                limit = min(4 * limit, 500)
            else:
                assert all(run.status == "succeeded" for run in new), new
                self.seen |= {run.id for run in new}
                return len(new)

    def change(self, release):
        self.code.commit(_stack(0, release))
        seconds, count = timed(self.push)
        assert [*self.api.outputs(self.touched).values()] == [f"0 {release}"]
        return seconds, count


def measure(folder):
    with serving(folder / "server", mirror_in(folder)) as server:
        sides = [Estate(folder / f"code-{n}", server.api(), n) for n in (_CAPSULES, 1)]
        results = {side: [] for side in sides}
        for release in range(_ROUNDS + 1):  # the first warms both, and is not counted
            for side in sides[:: -1 if release % 2 else 1]:
                results[side].append(side.change(release))
    many, one = (median(seconds for seconds, _ in results[side][1:]) for side in sides)
    runs = [max(count for _, count in results[side]) for side in sides]
    detail = f"{many:.3f} s and {runs[0]} Runs, alone {one:.3f} s and {runs[1]} Runs"
    yield Figure(f"Commit to quiet, one of {_CAPSULES} Capsules", many / one, detail, 1.5)
