"""Kills at random moments of real applies, then compares state with the disk.

A round is one apply and one kill. Several rounds share the server at a time, so a kill of the
server strikes its neighbours too. The victims take turns, and the seed fixes each moment.
"""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

from tests.support import kills
from tests.support.programs import eventually
from tests.support.repository import block, shell, variable

LAYERS, WIDTH = "abc", 3
EVERYTHING = (kills.supervisor, kills.bubblewrap, kills.opentofu)
VICTIMS = {
    "server": (),
    "supervisor": (kills.supervisor,),
    "bubblewrap": (kills.bubblewrap,),
    "OpenTofu": (kills.opentofu,),
    "provider": (kills.provider,),
    "supervisor and OpenTofu": EVERYTHING,
    "all": EVERYTHING,
}
STUCK_AFTER = 300


def layer(name, before):
    """Each file notes every time that it is made."""
    return block(
        f'resource "local_file" "{name}"',
        shell("echo made >> ${self.filename}.times; sleep 0.0${2 + 3 * count.index}"),
        count=WIDTH,
        filename=f'"${{var.folder}}/{name}${{count.index}}"',
        content='"x"',
        depends_on=f"[local_file.{before}]" if before else "[]",
    )


MODULE = variable("folder") + "".join(map(layer, LAYERS, [None, *LAYERS]))


class Round:
    def __init__(self, server, api, seed, number):
        self.server, self.api, self.number = server, api, number
        self.folder, self.job = server.world / str(number), None
        dice = random.Random(f"{seed}/{number}")
        self.victim = list(VICTIMS)[number % len(VICTIMS)]
        # Counted in progress, not in seconds, so that the spread is the same on any machine.
        earliest = {"server": -4, "all": -4, "provider": 1}.get(self.victim, -2)
        self.moment = dice.randint(earliest, 2 * WIDTH * len(LAYERS) - 1)
        self.delay = dice.uniform(0, 0.03)
        self.hit = False

    def plan(self, repository):
        values = {"folder": str(self.folder)}
        self.run = self.api.install(repository, name=f"round-{self.number}", variables=values)
        self.job = self.server.job(self.run)
        eventually(lambda: not self.job.exists(), "the plan's folder to go")

    def _progress(self):
        """From -4, queued, through the start of each process, to 18 calls begun or ended."""
        with suppress(FileNotFoundError):
            if log := (self.job / "events.jsonl").read_bytes():
                return log.count(b'"apply_start"') + log.count(b'"apply_complete"')
        marks = (".", "started", "process.json")
        return -4 + sum((self.job / name).exists() for name in marks)

    def strike(self):
        deadline, begun = time.monotonic() + STUCK_AFTER, False
        while (progress := self._progress()) < self.moment and time.monotonic() < deadline:
            begun = begun or progress > -3 or self.folder.exists()
            if begun and progress == -4:
                return
            time.sleep(0.01)
        time.sleep(self.delay)
        if self.victim in ("server", "all"):
            self.hit = self.server.process.poll() is None
            self.server.process.kill()
        self.hit |= bool(kills.kill(self.job, *VICTIMS[self.victim]))

    def _ended(self):
        wait = {"Prefer": "wait=5"}
        self.run = self.api.call("GET", f"/runs/{self.run.id}", headers=wait).run
        return self.run.status not in ("queued", "running")

    def check(self):
        eventually(self._ended, "the Run to end", STUCK_AFTER)
        eventually(lambda: not self.job.exists(), "the job folder to go", STUCK_AFTER)
        api, run = self.api, self.run
        lines = [line for line in api.get(f"/runs/{run.id}/logs").lines if line.phase == "apply"]
        launches = sum(line.get("event") == "version" for line in lines)
        twice = [p.name for p in self.folder.glob("*.times") if len(p.read_text().split()) > 1]
        assert launches <= 1 and not twice, f"it ran twice: {launches} launches, {twice}"

        made = {f"local_file.{p.name[0]}[{p.name[1]}]" for p in self.folder.glob("??")}
        stored = api.addresses(run.capsuleId)
        listed = {item.address for item in run.get("unsettledResources", [])}
        assert made <= stored | listed, f"lost: {made - stored - listed}"
        assert stored <= made, f"in state but never made: {stored - made}"
        started = {line.address for line in lines if line.get("event") == "apply_start"}
        assert listed <= started, f"listed but never started: {listed - started}"
        assert not listed & stored, f"listed although in state: {listed & stored}"
        if run.status == "succeeded" or self.victim == "server":
            assert (run.status, len(stored)) == ("succeeded", WIDTH * len(LAYERS)), run
        return run.get("errorCode", run.status)


def keep_running(server, done):
    """As a service manager would. A kill may strike while the server is still starting."""
    while not done.wait(0.05) or server.process.poll() is not None:
        if server.process.poll() is not None:
            with suppress(AssertionError, httpx2.TransportError):
                server.start()


def play(server, repository, rounds):
    with ThreadPoolExecutor(len(rounds) + 1) as pool:
        list(pool.map(lambda round: round.plan(repository), rounds))
        for round in rounds:
            round.api.post(f"/runs/{round.run.id}/apply", status=201)
        done = threading.Event()
        keeper = pool.submit(keep_running, server, done)
        try:
            list(pool.map(Round.strike, rounds))
            if any(round.victim in ("server", "all") for round in rounds):
                time.sleep(0.2)  # for the last kill to take effect
        finally:
            done.set()
        keeper.result()
