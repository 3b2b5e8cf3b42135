"""Requests and jobs in any order, on real OpenTofu. TAKOSUMI_TEST_EXAMPLES searches longer."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from takosumi.ledger.tables.runs import RunRow
from tests.support.api import key
from tests.support.inside import Inside
from tests.support.repository import echo, output, variable

RECENT = st.integers(0, 2)


def code_of(branch):
    """Changing the branch replaces the resource, which needs approval."""
    shown = output("planned", f'"{branch} ${{var.word}}"')
    return (
        variable("word", default='"a"') + echo("var.word", triggers_replace=f'"{branch}"') + shown
    )


class Capsule(RuleBasedStateMachine):
    def __init__(self, inside, code):
        super().__init__()
        self.inside, self.api = inside, inside.api()
        first = inside.install(self.api, code)
        self.capsule = self.api.capsule(first.capsuleId)
        self.route, self.approved, self.applied = f"/capsules/{self.capsule.id}", set(), []
        self.words = {first.installConfigId: "a"}

    def runs(self):
        return self.inside.rows(RunRow, capsule_id=self.capsule.id)

    def ask(self, route, body=None):
        response = self.api.request("POST", route, body, headers=key())
        assert response.status_code in (200, 201, 409), response.text
        return response.json() if response.is_success else None

    def act(self, back, verb):
        run = self.runs()[::-1][:3][back % len(self.runs())]
        return run.id if self.ask(f"/runs/{run.id}/{verb}") else None

    @rule()
    def plan(self):
        self.ask(f"{self.route}/plan")

    @rule(word=st.sampled_from("abc"))
    def configure(self, word):
        body = self.api.change_body(self.capsule, {"word": word})
        if made := self.ask(f"{self.route}/configuration-plans", body):
            self.words[made["target"]["installConfigId"]] = word

    @rule(ref=st.sampled_from(["main", "next"]))
    def revise(self, ref):
        self.inside.finish(
            self.api, self.api.post(f"{self.route}/revision-plans", {"ref": ref}, headers=key())
        )

    @rule(back=RECENT)
    def approve(self, back):
        self.approved.add(self.act(back, "approve"))

    @rule(back=RECENT)
    def apply(self, back):
        self.act(back, "apply")

    @rule(back=RECENT)
    def cancel(self, back):
        self.act(back, "cancel")

    @rule()
    def deploy_the_newest(self):
        self.inside.work(self.api)
        self.approve(0)
        self.apply(0)
        self.work()

    @precondition(lambda self: self.inside.waiting(self.api))
    @rule()
    def work(self):
        for run in self.inside.waiting(self.api)[:1]:
            before = self.api.capsule(self.capsule.id)
            self.inside.run(run)
            self.inside.run(run)  # a job may be delivered twice
            if (
                self.api.capsule(self.capsule.id).currentStateGeneration
                != before.currentStateGeneration
            ):
                assert (run.base_state_generation, run.install_config_id) == (
                    before.currentStateGeneration,
                    before.installConfigId,
                )
                assert run.id in self.approved or not run.review
                self.applied.append(run)

    @invariant()
    def each_state_comes_from_one_reviewed_plan(self):
        versions = self.api.state_versions(self.capsule.id)
        assert [v.createdByRunId for v in versions] == [run.id for run in self.applied]
        assert [v.generation for v in versions] == list(range(1, len(versions) + 1))
        assert sorted(e.runId for e in self.api.events("run.applied")) == sorted(
            r.id for r in self.applied
        )

    @invariant()
    def only_an_apply_changes_outputs_and_revision(self):
        adopted = self.api.capsule(self.capsule.id).get("adoptedSourceRevision")
        if not self.applied:
            assert adopted is None
            return
        last = self.applied[-1]
        assert adopted.sourceSnapshotId == last.source_snapshot_id
        assert (
            self.api.outputs(self.capsule).planned
            == f"{last.ref} {self.words[last.install_config_id]}"
        )

    @invariant()
    def at_most_one_plan_is_open_and_no_lock_is_left(self):
        assert sum(run.stage in ("planned", "awaiting_approval") for run in self.runs()) <= 1
        assert "applyingRunId" not in self.api.capsule(self.capsule.id)


@pytest.mark.slow
def test_no_order_of_requests_breaks_an_invariant(tmp_path, mirror, repository):
    inside, code = Inside(tmp_path / "data", mirror), repository(code_of("main"))
    code.git("checkout", "-qb", "next")
    code.commit({"main.tf": code_of("next")})
    search = settings(
        max_examples=int(os.environ.get("TAKOSUMI_TEST_EXAMPLES", "3")),
        stateful_step_count=20,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )

    run_state_machine_as_test(lambda: Capsule(inside, code), settings=search)

    assert any(run.stage == "succeeded" for run in inside.rows(RunRow, kind="plan"))
