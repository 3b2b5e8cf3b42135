"""A secret that an apply makes, printed by that same apply while someone reads its log."""

import pytest

from tests.support.programs import eventually
from tests.support.repository import block, output, shell, thing

PASSWORD = block('resource "random_password" "made"', length=20, special="false")


def printing(gate):
    made = {"filename": '"made.txt"', "content": "random_password.made.result"}
    script = f'set -x; it=$(cat made.txt); echo "got $it"; touch {gate}.waiting; set +x\n'
    script += f"while [ ! -e {gate} ]; do sleep 0.05; done"
    return (
        PASSWORD
        + block('resource "local_file" "made"', **made)
        + thing("loud", 1, shell(script), depends_on="[local_file.made]")
        + output("made", "random_password.made.result", sensitive="true")
    )


def begin(api, server, repository, more=""):
    gate = server.world / api.workspace.id
    run = api.start_apply(api.install(repository(printing(gate) + more)))
    eventually(gate.with_suffix(".waiting").exists)
    return run, gate


def finish(api, run, gate):
    shown = "".join(api.seen)
    gate.touch()
    assert api.wait(run).status == "succeeded"
    log = api.log(run)
    made = api.state(run.capsuleId).outputs.made.value
    assert log.count("got [REDACTED]") == 2 and made not in shown + log


@pytest.mark.slow
def test_it_is_masked_as_it_is_printed(api, server, repository):
    run, gate = begin(api, server, repository)

    eventually(lambda: "got " in api.log(run).replace('"got $it"', ""))

    finish(api, run, gate)


@pytest.mark.slow
def test_in_a_plan_too_large_to_save_at_each_step_the_output_waits_even_across_a_restart(
    new_server, repository
):
    server = new_server().start()
    api = server.api()
    run, gate = begin(api, server, repository, thing("many", 1, count=101))
    held = server.job(run) / "held.jsonl"

    eventually(lambda: held.exists() and "touch" in held.read_text().rpartition("got ")[2])
    eventually(lambda: "terraform_data.loud: Creating" in api.log(run))
    server.restart(9)

    finish(api, run, gate)


def test_what_only_the_final_state_marks_is_taken_out_of_the_stored_log(api, repository):
    module = block('resource "random_id" "it"', byte_length=12)
    module += thing("loud", 1, shell("echo got ${random_id.it.hex}"))
    module += output("made", "random_id.it.hex", sensitive="true")

    run = api.apply(api.install(repository(module)))

    made = api.state(run.capsuleId).outputs.made.value
    assert "got [REDACTED]" in api.log(run) and made not in api.log(run)
