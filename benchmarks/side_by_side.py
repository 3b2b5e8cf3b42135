"""One repository, deployed by Takosumi and by hand, with a new commit for each round."""

import json
import subprocess
import time
from collections import defaultdict
from statistics import median

from benchmarks.measuring import Figure
from takosumi.client import Client
from tests.support.programs import by_hand
from tests.support.repository import Repository


class ByHand:
    previewed_at = None

    def __init__(self, folder, mirror, code):
        self.folder, self.mirror, self.code, self.clones = folder, mirror, code, 0
        self.state = f"-state={folder / 'by-hand.tfstate'}"

    def tofu(self, *arguments):
        return by_hand(self.folder / f"clone-{self.clones}", self.mirror, *arguments)

    def plan(self):
        self.clones += 1
        clone = ["git", "clone", "-q", self.code.url, f"clone-{self.clones}"]
        subprocess.run(clone, cwd=self.folder, check=True)
        self.tofu("init")
        self.tofu("plan", self.state, "-var=side=hand", "-out=plan")
        changes = json.loads(self.tofu("show", "-json", "plan"))["resource_changes"]
        return sum(item["change"]["actions"] != ["no-op"] for item in changes)

    def apply(self):
        self.tofu("apply", self.state, "plan")
        return json.loads(self.tofu("output", self.state, "-json"))["release"]["value"]


class ByTakosumi:
    def __init__(self, api, code):
        self.api, self.code, self.capsule = api, code, None
        self.client = Client(api.url, api.token)

    def plan(self):
        self.previewed_at = None
        if self.capsule:
            self.api.sync(self.capsule.sourceId)
            self.run = self.follow(self.api.post(f"/capsules/{self.capsule.id}/plan", {}, 201).run)
        else:
            self.run = self.api.wait(self.api.install(self.code, variables={"side": "ours"}))
            self.capsule = self.api.capsule(self.run.capsuleId)
        assert self.run.policyStatus == "pass", self.api.log(self.run)
        return len(self.api.diff(self.run).resources)

    def follow(self, run):
        """Where refreshing is slow, it fetches the preview as the command line does."""
        if self.run.timings.get("refresh", 0) <= 5:
            return self.api.wait(run)
        for event in self.client.stream(run.id):
            if event.run.preview and not self.previewed_at and self.client.preview(run.id):
                self.previewed_at = time.perf_counter()
        return self.api.run(run.id)

    def apply(self):
        self.api.wait(self.api.post(f"/runs/{self.run.id}/apply", status=201).run)
        return self.api.outputs(self.capsule)["release"]


def compare(folder, mirror, api, module, rounds, warming=1):
    """Median seconds by step and side. The first rounds create and warm, and are not counted."""
    code, seconds = Repository(folder / "code"), defaultdict(list)
    sides = [ByTakosumi(api, code), ByHand(folder, mirror, code)]
    for release in range(warming + rounds):
        code.commit({"main.tf": module(release)})
        for step in ("plan", "apply"):
            results = []
            for side in sides[:: -1 if release % 2 else 1]:
                began = time.perf_counter()
                results.append(getattr(side, step)())
                ended = time.perf_counter()
                if release >= warming:
                    seconds[step, type(side)].append(ended - began)
                if release >= warming and step == "plan":
                    seconds["first diff", type(side)].append((side.previewed_at or ended) - began)
            assert results[0] == results[1] and (step == "plan" or results[0] == release), results
    return {key: median(values) for key, values in seconds.items()}


def ratio(name, seconds, step, at_most=None):
    ours, theirs = seconds[step, ByTakosumi], seconds[step, ByHand]
    return Figure(name, ours / theirs, f"{ours:.3f} s, by hand {theirs:.3f} s", at_most)
