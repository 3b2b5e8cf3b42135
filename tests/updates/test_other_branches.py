"""Trying out other code must not change what is deployed, or show what was secret."""

import pytest

from tests.support.api import binding
from tests.support.repository import DICE, echo, variable


@pytest.mark.slow
def test_a_trial_of_another_branch_is_never_taken_for_granted(api, cli, repository):
    code = repository(DICE + variable("word", sensitive="true") + echo())
    capsule = api.deploy(
        code,
        variables={"word": "given-as-a-secret"},
        providerBindings=[binding(api.connect({"SOME_KEY": "value-of-key"}), "random")],
    )
    code.git("checkout", "-qb", "try")
    code.commit({"main.tf": variable("word") + echo("var.word")})

    assert "no longer uses random" in cli("plan", "app", "--ref", "try", code=2).err
    assert api.config(capsule).id == capsule.installConfigId
    trial = cli("plan", "app", "--ref", "try", "--readopt", "--json").json
    assert api.config(capsule).providerBindings == []

    assert trial.run.id in cli("apply", "app", "--yes", code=2).err
    applied = cli("apply", trial.run.id, "--yes", "--approve", "--json").json
    assert applied.output.withheld == {"it": "sensitive"}
    assert "given-as-a-secret" not in f"{trial} {applied} {api.config(capsule)}"
