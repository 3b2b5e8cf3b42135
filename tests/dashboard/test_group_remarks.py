from tests.dashboard.steps import signed_in
from tests.support.interfaces import Declared
from tests.support.manifests import CONSUME, manifest
from tests.support.repository import echo


def test_a_run_group_points_to_a_plan_that_chooses_an_interface(server, owner, repository):
    def page_of(run):
        group = owner.post(f"{owner.home}/run-groups", {"runIds": [run.id]}).runGroup
        return signed_in(server, owner).get(f"/run-groups/{group.id}").text

    code = repository({"main.tf": echo()} | manifest({"inputs": [], "requires": [CONSUME]}))
    calls = owner.install(code, name="caller", interfaces={"search": Declared.new(owner).id})

    assert "an Interface that it calls" in page_of(calls)
    assert "an Interface that it calls" not in page_of(owner.install(repository(echo())))
