"""Values that OpenTofu can plan, and that are nested deeper than the ledger can record."""

import pytest

from tests.support.repository import echo, output

VALUE = 'jsondecode(file("deep.json"))'


@pytest.mark.parametrize(
    ("depth", "code", "named"),
    [
        (200, output("it", VALUE), 'The Output "it"'),
        (200, echo(VALUE), "A value of terraform_data.it"),
        (1200, echo(VALUE), "A value of the plan or the state"),
    ],
    ids=["output", "resource", "unreadable"],
)
@pytest.mark.slow
def test_the_plan_fails_and_says_why(api, repository, depth, code, named):
    files = {"main.tf": code, "deep.json": '{"a":' * depth + "1" + "}" * depth}

    run = api.run(api.try_install(repository(files)).planRunId)

    assert run.errorCode == "value_too_deep"
    assert f"{named} is nested 200 or more levels deep" in api.log(run)


def test_a_value_just_within_the_limit_is_applied(api, repository):
    api.deploy(repository({"main.tf": echo(VALUE), "deep.json": "[" * 199 + "1" + "]" * 199}))
