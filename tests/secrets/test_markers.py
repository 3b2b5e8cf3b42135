"""One Capsule's whole life, failures included, and then a search for every secret that it had."""

import pytest

from tests.support.api import binding
from tests.support.leaks import command_lines, leaks_in, read_everything, stored
from tests.support.programs import eventually
from tests.support.repository import block, output, shell, thing, variable

MARKERS = {
    name: f"{name}-marker-8d1c47e0b6a3"
    for name in ("env", "file", "secret", "ephemeral", "sensitive", "git")
}
PRINT_THEM = """for it in "$API_TOKEN" "$(cat $KEY_FILE)" "$SECRET"; do
  echo "plain $it"; printf %s "$it" | base64; echo "user:$it" | base64
done"""


def module(*resources):
    return "".join(
        [
            variable("secret"),
            variable("ephemeral", ephemeral="true"),
            variable("sensitive", sensitive="true"),
            block('resource "random_password" "made"', length=24, special="false"),
            thing("copy", "[var.secret, var.sensitive, random_password.made.result]"),
            thing("keyed", 1, for_each='toset(["for-${var.secret}", "$${plain}"])'),
            output("made", "random_password.made.result", sensitive="true"),
            output("sensitive", "var.sensitive", sensitive="true"),
            output("unmarked", "var.secret"),
            output("plain", '"hello"'),
            *resources,
        ]
    )


@pytest.mark.slow
def test_no_secret_is_shown_or_stored_in_clear(api, server, repository):
    key_file = {"path": "key", "content": MARKERS["file"], "envName": "KEY_FILE"}
    provider = api.connect({"API_TOKEN": MARKERS["env"]}, files=[key_file])
    held = api.connect({name.upper(): MARKERS[name] for name in ("secret", "ephemeral")})
    api.connect({"GIT_HTTPS_TOKEN": MARKERS["git"]}, kind="source_git_https_token")
    code = repository(module())
    capsule = api.deploy(
        code,
        variables={"sensitive": MARKERS["sensitive"]},
        providerBindings=[binding(provider, "random")],
        secretVariables={
            name: {"connectionId": held.id, "key": name.upper()} for name in ("secret", "ephemeral")
        },
    )
    assert api.outputs(capsule) == {"plain": "hello"}
    keyed = {f'terraform_data.keyed["{key}"]' for key in ("[REDACTED]", "$${plain}")}
    assert keyed < api.addresses(capsule.id)
    there = f'terraform_data.keyed["for-{MARKERS["secret"]}"]'
    move = {"source": there, "destination": there.replace("keyed", "moved")}
    api.post(f"/capsules/{capsule.id}/state-edits", {"generation": 1, "move": move})
    assert 'terraform_data.moved["[REDACTED]"]' in api.addresses(capsule.id)
    made = api.http.get(f"/state-versions/{capsule.currentStateVersionId}/state").json()
    markers = [*MARKERS.values(), made["outputs"]["made"]["value"]]

    # A plan that fails with the values in its message.
    twice = '{ for n in [1, 2] : join(" ", terraform_data.copy.output) => n }'
    code.commit({"main.tf": module(output("twice", twice))})
    failed = api.plan(capsule)
    assert failed.status == "failed"
    assert "[REDACTED] [REDACTED] [REDACTED]" in api.request("GET", f"/runs/{failed.id}/logs").text

    # An apply that prints them, and then fails with them in its message.
    gate = server.world / capsule.id
    wait = f"touch {gate}.waiting; while [ ! -e {gate} ]; do sleep 0.05; done"
    printing = shell(f"{PRINT_THEM}\n{wait}; exit 1", environment="{ SECRET = var.secret }")
    code.commit({"main.tf": module(thing("loud", "1", printing))})
    run = api.start_apply(api.plan(capsule))
    eventually(gate.with_suffix(".waiting").exists)
    running = command_lines()
    gate.touch()
    assert api.wait(run).status == "failed"
    assert any(str(gate).encode() in line for line in running.values())
    assert api.log(run).count("plain [REDACTED]") >= 3

    api.apply(api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan", {}).run))
    answered = read_everything(api)
    assert {"/runs/{runId}/plan", "/runs/{runId}/stream", "/capsule-configs"} <= answered
    eventually(lambda: not any(server.job(ended).exists() for ended in (failed, run)))

    places = stored(server) | running | {"responses": "".join(api.seen).encode()}
    assert any("/blobs/" in name for name in places)
    assert not leaks_in(places, markers)
    assert leaks_in({"the owner's download": str(made).encode()}, markers)
