"""What works for a module in a shell works in a Run."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.configuration.test_builds_and_actions import ALLOWED, action, build
from tests.support.api import binding
from tests.support.repository import DICE, block, echo, output, shell, thing, variable


@pytest.fixture
def other_backend():
    """Somebody else's `http` state backend, which notes each login."""
    outputs = {"word": {"value": "theirs", "type": "string"}}
    state = {"version": 4, "serial": 1, "lineage": "x", "outputs": outputs, "resources": []}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            login = self.headers.get("Authorization", "").removeprefix("Basic ")
            site.logins.add(base64.b64decode(login).decode())
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(state).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.logins, site.url = set(), f"http://127.0.0.1:{site.server_port}/state"
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize("login", ["", "reader:marker-pw"])
@pytest.mark.slow
def test_remote_state_sends_the_modules_login_and_never_ours(api, repository, other_backend, login):
    config = f'{{ address = "{other_backend.url}" }}'
    code = block('data "terraform_remote_state" "it"', backend='"http"', config=config) + DICE
    values = dict(zip(("TF_HTTP_USERNAME", "TF_HTTP_PASSWORD"), login.split(":"), strict=False))
    values |= dict.fromkeys(("TF_HTTP_ADDRESS", "TF_HTTP_LOCK_ADDRESS"), other_backend.url)
    bound = [binding(api.connect(values), "random")] if login else []

    capsule = api.deploy(
        repository(code + echo("data.terraform_remote_state.it.outputs.word")),
        providerBindings=bound,
    )

    assert api.outputs(capsule) == {"it": "theirs"} and other_backend.logins == {login}


def test_a_script_can_run_its_own_opentofu_and_leaves_no_zombies(api, repository):
    script = (
        "(cd inner && tofu init && tofu apply -auto-approve && ls *.tfstate) || exit 1\n"
        "for n in $(seq 50); do (true &); done\n"
        "while grep -qs '^State:.Z' /proc/[0-9]*/status; do sleep 0.05; done\n"
        "env | grep ^TF_ | grep -v ^TF_STATE_PERSIST_INTERVAL= && exit 1; true"
    )
    code = repository({"main.tf": echo("1", shell(script)), "inner/main.tf": thing("inner")})

    assert api.addresses(api.deploy(code).id) == {"terraform_data.it"}


def test_what_a_plan_writes_anywhere_is_there_for_its_apply(api, repository):
    places = ["/tmp/a", "/var/tmp/a", "/dev/shm/a", "~/.cache/a", ".terraform/a", "../a", "../../a"]
    code = "".join(
        block(
            f'data "archive_file" "n{number}"',
            block("source", content='"x"', filename='"x"'),
            type='"zip"',
            output_path=f'pathexpand("{place}")',
        )
        for number, place in enumerate(places)
    )
    check = shell(f"for place in {' '.join(places)}; do test -s $place || exit 1; done")

    assert api.deploy(repository(code + thing("it", "1", check))).status == "active"


@pytest.mark.slow
def test_the_files_that_an_apply_leaves_come_back_unless_the_commit_has_them(
    api, server, repository
):
    made = block(
        'resource "local_file" "it"', filename='"${path.module}/out/a.txt"', content="var.text"
    )
    main = variable("text", default='"marker-of-the-file"') + made
    follower = thing("follower", "1", triggers_replace="local_file.it.id")
    capsule = api.deploy(code := repository(main + follower))

    def is_quiet():
        drift = api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)
        return (api.plan(capsule).hasChanges, drift.hasChanges) == (False, False)

    assert is_quiet()
    stored = b"".join(path.read_bytes() for path in (server.data / "blobs").glob("states/*"))
    assert b"marker-of-the-file" not in stored
    api.apply(api.plan(capsule))  # one that does not touch the file
    api.apply(api.configure(capsule, {"text": "two"}))
    assert is_quiet()

    code.commit({"out/a.txt": "committed"})
    assert api.plan(capsule).summary.add == 2

    code.commit({"out/a.txt": None, "main.tf": variable("text")})
    api.apply(api.plan(capsule))
    code.commit({"main.tf": variable("text") + output("it", 'fileexists("out/a.txt")')})
    api.apply(api.plan(capsule))
    assert api.outputs(capsule) == {"it": False}


@pytest.mark.slow
def test_kept_files_stay_within_their_limit_and_are_never_code(new_server, repository):
    api = new_server(config={"limits": {"kept_files_size": "10KiB"}}).start().api()
    script = "echo a > small; ln -s small link; mkdir venv; touch venv/a; "
    script += "head -c 20000 /dev/zero > venv/large; echo '{' | tee b.tf c.auto.tfvars"
    code = repository(thing("it", "1", shell(script)))
    run = api.apply(api.install(code))
    assert "are not kept: venv." in str(api.get(f"/runs/{run.id}/logs").diagnostics)

    code.commit({"look.tf": output("it", 'fileset(".", "{small,link,venv/*,b.tf,c.auto.tfvars}")')})
    api.apply(api.plan(capsule := api.capsule(run.capsuleId)))

    assert api.outputs(capsule) == {"it": ["link", "small"]}


def test_opening_stderr_anew_loses_nothing_of_a_build_or_an_action(api, repository):
    script = "echo $0-one; echo $0-two > /dev/stderr; echo $0-three > /dev/stdout; touch made"
    api.set_policy(lifecycleActions=ALLOWED)
    wanted = {
        "sourceBuild": build(script.replace("$0", "$((1+1))"), "made"),
        "lifecycleActions": [action("after", "post_apply", script.replace("$0", "$((1+2))"))],
    }

    log = api.log(api.apply(api.install(repository(echo()), **wanted)))

    assert all(f"{n}-{word}" in log for n in (2, 3) for word in ("one", "two", "three"))
