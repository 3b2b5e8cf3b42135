"""Secrets that OpenTofu itself prints, because no mark stands where they turn up."""

import pytest

from tests.support.repository import block, output, shell, thing, variable

KEY = "data.local_sensitive_file.key.content"


def shown(api, run):
    return f"{api.run(run.id)} {api.log(run)}"


def test_a_plan_that_fails_hides_the_secrets_that_it_had_read(api, server, repository):
    (key := server.world / api.workspace.id).write_text("Xk9fQ2mZp7Lw4Rt8")
    code = block('data "local_sensitive_file" "key"', filename=f'"{key}"')
    code += variable("word", sensitive="true", default='"in-the-default"')
    code += block('data "local_file" "absent"', filename=f'"${{{KEY}}}/${{var.word}}"')

    run = api.run(api.try_install(repository(code)).planRunId)

    assert run.status == "failed" and "open [REDACTED]/[REDACTED]: no such" in api.log(run)
    assert "Xk9f" not in shown(api, run) and "in-the-default" not in shown(api, run)


def test_an_apply_that_fails_hides_what_a_data_source_gave_its_plan(api, server, repository):
    (key := server.world / api.workspace.id).write_text("Xk9fQ2mZp7Lw4Rt8")
    code = block('data "local_sensitive_file" "key"', filename=f'"{key}"')
    code += thing("it", 1, shell(f"false ${{{KEY}}}"))

    run = api.apply(api.install(repository(code)), expect="failed")

    assert "false [REDACTED]" in api.log(run) and "Xk9f" not in shown(api, run)


def test_each_spelling_of_a_secret_random_id_is_hidden(api, repository):
    code = block('resource "random_id" "it"', byte_length=12, prefix='"key-"', count=3)
    code += output("a", "random_id.it[0].hex", sensitive="true")
    code += output("b", "random_id.it[1].id", sensitive="true")
    code += output("same", "random_id.it[0].dec") + output("other", "random_id.it[2].dec")
    capsule = api.deploy(repository(code))
    *secret, ordinary = (it.attributes for it in api.state(capsule.id).resources[0].instances)

    run = api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan").run)

    document = api.get(f"/runs/{run.id}/plan", format="opentofu")
    text = f"{api.diff(run)} {api.outputs(capsule)} {document}"
    for name in ("id", "hex", "dec", "b64_url", "b64_std"):
        assert ordinary[name] in text
        assert not [it for it in secret if it[name].removeprefix("key-") in text]


@pytest.mark.slow
def test_a_short_old_secret_in_a_state_without_marks_is_hidden_when_it_is_destroyed(
    api, repository
):
    def module(door, **how):
        value = '{ doors = ["front", var.door], floor = "second" }'
        return variable("door", default=f'"{door}"', **how) + thing("lock", value)

    state = api.state(api.deploy(repository(module("zq71")), name="old").id)
    imported = api.post(f"{api.home}/state-imports", state).stateImport
    code = repository(module("zq72", sensitive="true"))
    capsule = api.capsule(api.install(code, initialStateId=imported.id).capsuleId)

    runs = [api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan").run)]
    code.commit({"main.tf": thing("other")})
    runs.append(api.plan(capsule))

    for run in runs:
        for text in (str(api.diff(run)), str(api.get(f"/runs/{run.id}/plan", format="opentofu"))):
            assert "zq71" not in text and "front" in text and "second" in text
