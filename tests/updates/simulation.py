"""A team at work on one monorepo, at random. Plain OpenTofu says where it should all end.

    net -> db, cache -> app        solo

db and app call a shared module, and app reads a file that only its terraform.tfvars names.
"""

import json
import random
import shutil
import signal
import time
from collections import Counter

import httpx2

from tests.support import programs
from tests.support.api import key, unique
from tests.support.programs import eventually
from tests.support.repository import Repository, block, module, output, shell, thing, variable

TAKES = {"net": [], "db": ["net"], "cache": ["net"], "app": ["db", "cache"], "solo": []}
CALL_SHARED = ("db", "app")
FAULTS = {
    "plan": block("locals", broken='file("missing")'),
    "apply": thing("bad", "1", shell("false")),
}
EVENTS = {
    "push": 8,
    "push_elsewhere": 3,
    "push_a_fault": 2,
    "push_a_replacement": 1,
    "revert": 2,
    "deliver": 3,
    "deliver_again": 2,
    "sync_by_hand": 1,
    "configure": 2,
    "approve": 3,
    "cancel": 1,
    "roll_back": 1,
    "restart": 1,
}
# What each reason says of the Run that it names.
RUN_STATUS = {
    "awaiting_review": ("waiting_approval", "succeeded"),
    "plan_open": ("waiting_approval", "succeeded"),
    "empty_plan": ("succeeded",),
    "plan_failed": ("failed",),
    "plan_cancelled": ("cancelled",),
    "apply_failed": ("failed", "cancelled"),
    "acknowledgement_required": ("failed", "cancelled"),
}
OTHER_REASONS = (
    "configuration_not_applied",
    "auto_update_paused",
    "producer_blocked",
    "producer_behind",
)


def stack_code(name, version, epoch, fault):
    parts = [f"{name}{version}", "${var.word}", *(f"${{var.{other}}}" for other in TAKES[name])]
    text = variable("word", default='"w"') + "".join(map(variable, TAKES[name]))
    if name in CALL_SHARED:
        text, parts = (
            text + module("shared", "../../modules/shared"),
            [*parts, "${module.shared.it}"],
        )
    if name == "app":
        text, parts = text + variable("settings"), [*parts, "${file(var.settings)}"]
    text += thing("it", f'"({" ".join(parts)})"', triggers_replace=epoch)
    return text + output("it", "terraform_data.it.output") + FAULTS.get(fault, "")


class Simulation:
    def __init__(self, server, folder, mirror, seed):
        self.server, self.folder, self.mirror = server, folder, mirror
        self.dice, self.api, self.log = random.Random(seed), server.api(), []
        self.code, self.capsules, self.deliveries = Repository(folder / "platform"), {}, []
        stacks = dict.fromkeys(TAKES, (0, 0, None))  # version, epoch and fault
        self.history = []
        self.commit(stacks | {"shared": 0, "settings": 0, "readme": 0})

    def commit(self, changes):
        now = (self.history[-1] if self.history else {}) | changes
        files = {f"stacks/{name}/main.tf": stack_code(name, *now[name]) for name in TAKES}
        files["stacks/app/terraform.tfvars"] = 'settings = "../../config/app.txt"'
        files["modules/shared/main.tf"] = output("it", f'"shared{now["shared"]}"')
        files |= {"config/app.txt": f"settings{now['settings']}", "README": str(now["readme"])}
        self.code.commit(files)
        self.history.append(now)

    def install(self):
        for name, producers in TAKES.items():
            needs = [
                {"producerCapsuleId": self.capsules[p].id, "outputs": {p: {"from": "it", "to": p}}}
                for p in producers
            ]
            self.capsules[name] = self.api.deploy(
                self.code,
                name=name,
                modulePath=f"stacks/{name}",
                dependencies=needs,
                capsule={"autoUpdate": True},
            )
        self.source = self.capsules["net"].sourceId
        self.hook_secret = self.api.post(f"/sources/{self.source}/hook-secret").hookSecret

    def play(self, events):
        for name in self.dice.choices(list(EVENTS), list(EVENTS.values()), k=events):
            stack = self.dice.choice(list(TAKES))
            self.log.append(f"{name} {stack}")
            getattr(self, name)(stack)
            time.sleep(self.dice.choice([0, 0, 0.1, 0.3, 0.6, 1.5]))  # where in the work it lands

    def _push(self, changes):
        self.commit(changes)
        if self.dice.random() < 0.8:  # a webhook may be lost
            self.deliver()

    def _change(self, stack, epochs=0, fault=None):
        return {stack: (len(self.history), self.history[-1][stack][1] + epochs, fault)}

    def push(self, stack):
        self._push(self._change(stack) | self._change(self.dice.choice([stack, *TAKES])))

    def push_elsewhere(self, _):
        self._push({self.dice.choice(["shared", "settings", "readme"]): len(self.history)})

    def push_a_fault(self, stack):
        self._push(self._change(stack, fault=self.dice.choice(list(FAULTS))))

    def push_a_replacement(self, stack):
        self._push(self._change(stack, epochs=1))

    def revert(self, _):
        self._push(self.dice.choice(self.history[-3:]))

    def deliver(self, _=None, id=None):
        self.deliveries.append(id or unique())
        headers = {
            "Authorization": f"Bearer {self.hook_secret}",
            "Idempotency-Key": self.deliveries[-1],
        }
        url = f"{self.server.url}/hooks/sources/{self.source}"
        httpx2.post(url, headers=headers, trust_env=False, timeout=120).raise_for_status()

    def deliver_again(self, _):
        self.deliver(id=self.dice.choice(self.deliveries or [None]))

    def sync_by_hand(self, _):
        self.api.post(f"/sources/{self.source}/sync", {"intent": "manual_plan"})

    def attempt(self, route, body=None, **options):
        """People come too late at times, and are refused."""
        answer = self.api.request("POST", route, body, **options)
        assert answer.is_success or answer.status_code == 409, f"{route}: {answer.text}"
        return answer.json() if answer.is_success else None

    def take(self, run_id):
        if self.api.run(run_id).status == "waiting_approval":
            self.attempt(f"/runs/{run_id}/approve")
        self.attempt(f"/runs/{run_id}/apply")

    def _then_perhaps_apply(self, run_id):
        if self.dice.random() < 0.7:
            self.take(self.api.wait(self.api.run(run_id)).id)

    def configure(self, stack):
        body = self.api.change_body(self.capsules[stack], {"word": f"w{len(self.log)}"})
        route = f"/capsules/{self.capsules[stack].id}/configuration-plans"
        if made := self.attempt(route, body, headers=key()):
            self._then_perhaps_apply(made["planRunId"])

    def roll_back(self, stack):
        versions = self.api.state_versions(self.capsules[stack].id)
        if made := self.attempt(f"/state-versions/{versions[0].id}/rollback-plan"):
            self._then_perhaps_apply(made["run"]["id"])

    def approve(self, _):
        for capsule in self.standing().values():
            if capsule.get("condition", {}).get("nextStep") == "review":
                self.take(capsule.condition.runId)

    def cancel(self, stack):
        self.attempt(f"/runs/{self.api.runs(self.capsules[stack])[0].id}/cancel")

    def restart(self, _):
        self.server.restart(self.dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))

    def standing(self):
        return {
            capsule.name: capsule for capsule in self.api.get(f"{self.api.home}/capsules").capsules
        }

    def settle(self):
        """With no Run at work, a Capsule that still says `wait` would wait for ever."""

        def is_quiet():
            runs = self.api.get(f"{self.api.home}/runs").runs
            found = self.standing()
            steps = [capsule.get("condition", {}).get("nextStep") for capsule in found.values()]
            is_idle = all(run.status not in ("queued", "running") for run in runs)
            time.sleep(0.1)
            return is_idle and "wait" not in steps and found == self.standing() and found

        return eventually(is_quiet, "every Capsule to come to rest", 300)

    def by_hand(self):
        """Each stack's Output at the head. None where it, or a producer, cannot be applied."""
        clone, found = self.folder / unique("by-hand"), {}
        shutil.copytree(self.code.path, clone)
        for name, producers in TAKES.items():
            given = {other: found[other] for other in producers}
            if self.api.capsule(self.capsules[name].id).get("autoUpdatePaused"):
                # It is not waiting for its producers, so it is judged by what they give now.
                given = {other: self.api.outputs(self.capsules[other]).it for other in producers}
            found[name] = None
            if self.history[-1][name][2] is None and all(given.values()):
                given |= self.api.config(self.capsules[name]).variableMapping
                values = [f"-var={variable}={value}" for variable, value in given.items()]
                folder = clone / "stacks" / name
                for command in (["init"], ["apply", "-auto-approve", *values], ["output", "-json"]):
                    printed = programs.by_hand(folder, self.mirror, *command)
                found[name] = json.loads(printed)["it"]["value"]
        return found

    def check(self):
        """Returns why the Capsules that are not at the head wait."""
        self.deliver()
        found, expected, reasons = self.settle(), self.by_hand(), Counter()
        for name, capsule in found.items():
            condition = capsule.get("condition")
            if condition is None:
                assert (capsule.status, self.api.outputs(capsule).it) == (
                    "active",
                    expected[name],
                ), name
            elif condition.reason in RUN_STATUS:
                assert self.api.run(condition.runId).status in RUN_STATUS[condition.reason], capsule
            else:
                assert condition.reason in OTHER_REASONS, capsule
            if condition and "producerCapsuleId" in condition:
                cause = self.api.capsule(condition.producerCapsuleId).condition
                assert cause.nextStep != "wait", (capsule, cause)
            reasons[condition.reason if condition else "at the head"] += 1
        return reasons

    def mend(self):
        """Pushes a fix for each fault, and then does only what the Capsules ask for."""
        for name in TAKES:
            if self.history[-1][name][2]:
                self.commit(self._change(name))
        self.deliver()
        for _ in range(6 * len(TAKES)):
            waiting = [capsule for capsule in self.settle().values() if "condition" in capsule]
            own = [capsule for capsule in waiting if capsule.condition.nextStep != "mend_producer"]
            if not waiting:
                return
            assert own, waiting
            self.follow_advice(own[0], own[0].condition)
        raise AssertionError(f"Following the advice does not end: {waiting}")

    def follow_advice(self, capsule, condition):
        self.log.append(f"{condition.nextStep} {capsule.name} ({condition.reason})")
        if condition.nextStep == "review":
            self.take(condition.runId)
        elif condition.nextStep == "acknowledge":
            self.api.post(f"/runs/{condition.runId}/acknowledge")
        elif condition.nextStep == "resume":
            self.api.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True})
        else:
            assert condition.nextStep == "plan", capsule
            self.take(self.api.plan(capsule, sync=False).id)

    def check_history(self):
        """Only a rollback takes a stack back to an earlier commit."""
        commits = self.code.git("rev-list", "--reverse", "HEAD").split()
        for name, capsule in self.capsules.items():
            made = [self.api.run(v.createdByRunId) for v in self.api.state_versions(capsule.id)]
            places = [commits.index(run.resolvedCommit) for run in made]
            for before, place, run in zip(places, places[1:], made[1:], strict=False):
                is_same = self.history[before][name] == self.history[place][name]
                assert place >= before or is_same or run.get("rollback"), (name, run)
