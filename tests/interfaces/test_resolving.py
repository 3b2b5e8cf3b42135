import pytest

from tests.support.interfaces import Declared, from_output, reason, spec
from tests.support.repository import echo, output, shell, thing


def test_a_value_under_a_secret_name_is_not_published_however_it_is_reached(api, repository):
    module = echo('{ password = "hunter2", host = "db" }') + output("api_key", '"hunter2"')
    capsule = api.deploy(repository(module))

    def resolved(*arguments, **rest):
        return Declared.new(api, spec(from_output(*arguments, **rest)), capsule).status

    for status in (resolved("it"), resolved("it", pointer="/password"), resolved("api_key")):
        assert reason(status) == "OutputUnavailable" and "hunter2" not in str(status)
    assert resolved("it", pointer="/host").resolvedInputs == {"endpoint": "db"}


def test_a_failed_install_that_gives_way_takes_its_interfaces_with_it(api, repository):
    code = repository(echo('file("missing")'))
    api.try_install(code)
    (failed,) = api.get(f"{api.home}/capsules").capsules
    left = Declared.new(api, capsule=failed)
    code.commit({"main.tf": echo()})

    api.install(code)

    assert left.status.phase == "Retired"


@pytest.mark.slow
def test_a_failed_run_disturbs_only_the_interfaces_whose_values_it_changed(api, repository):
    refuses = 'provisioner "local-exec" {\n when = destroy\n command = "false"\n}'
    kept = thing("kept", "1", refuses)
    code = repository(kept + output("urls", '{ mcp = "one", admin = "one" }'))
    capsule = api.deploy(code)
    made = [
        Declared.new(api, spec(from_output("urls", **part)), capsule)
        for part in ({"pointer": "/mcp"}, {"pointer": "/admin"}, {})
    ]

    def phases():
        return [it.status.phase for it in made]

    api.apply(api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run), "failed")
    assert phases() == ["Resolved"] * 3

    changed = kept + output("urls", '{ mcp = "one", admin = "two", more = "new" }')
    code.commit({"main.tf": changed + thing("bad", "1", shell("false"))})
    api.apply(api.plan(capsule), "failed")
    assert phases() == ["Resolved", "Unknown", "Unknown"] and reason(made[1].status) == "RunFailed"

    code.commit({"main.tf": changed})
    api.apply(api.plan(capsule))
    assert phases() == ["Resolved"] * 3
    assert [it.status.resolvedRevision for it in made] == [1, 2, 2]
