"""A terraform_remote_state that names where a Capsule's state used to be."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from takosumi.runner.tofu.places import place
from tests.support import programs
from tests.support.api import unique
from tests.support.repository import block, echo, module, output, variable

NOWHERE = "http://127.0.0.1:1"
SECRET = output("password", 'strrev("terces-a-si-siht")', sensitive="true")
# A backend, how a reader names the state, and its place.
BACKENDS = [
    ("s3", {"bucket": "b", "key": "a/net.tfstate"}, None, "s3://b/a/net.tfstate"),
    ("s3", {"bucket": "b", "key": "net"}, "blue", "s3://b/env:/blue/net"),
    ("gcs", {"bucket": "b", "prefix": "a/net/"}, None, "gcs://b/a/net/default.tfstate"),
    (
        "azurerm",
        {"storage_account_name": "s", "container_name": "c", "key": "net"},
        "blue",
        "azurerm://s/c/netenv:blue",
    ),
    ("http", {"address": "http://me:marker@127.0.0.1:1/net?token=marker"}, None, f"{NOWHERE}/net"),
    ("local", {"path": "../net/terraform.tfstate"}, None, "local://net/terraform.tfstate"),
    (
        "pg",
        {"conn_str": "postgres://me:mar@ker@127.0.0.1/db?sslmode=disable", "schema_name": "net"},
        None,
        "pg://127.0.0.1:5432/db/net.states/default",
    ),
    (
        "remote",
        {"organization": "acme", "workspaces": {"prefix": "net-"}},
        "prod",
        "remote://app.terraform.io/acme/net-prod",
    ),
]


def reading(name, backend, config, workspace=None, **more):
    given = {
        "backend": f'"{backend}"',
        "config": config if isinstance(config, str) else json.dumps(config),
    }
    given |= {"workspace": f'"{workspace}"'} if workspace else {}
    return block(f'data "terraform_remote_state" "{name}"', **given | more)


def moved(api, repository, where, text=None):
    code = repository(text or echo('"one"'))
    return api.deploy(code, name=unique("net"), source={"name": unique()}, formerState=where), code


def edges(api, capsule):
    found = api.get(f"/capsules/{capsule.id}/dependencies").asConsumer
    return {item.producerCapsuleId for item in found}


def test_each_backend_has_one_spelling_for_a_place():
    for backend, config, workspace, expected in BACKENDS:
        assert place(backend, config, workspace, "app") == expected
    by_words = {"conn_str": "host=127.0.0.1 password='a b' dbname=db", "schema_name": "net"}
    assert place("pg", by_words, None, "app") == BACKENDS[6][3]
    assert place("s3", {"bucket": "b", "key": "env:/blue/net"}, "default", "app") == BACKENDS[1][3]
    cloud = {"organization": "acme", "workspaces": {"tags": []}}
    assert place("cloud", cloud, "net-prod", "app") == BACKENDS[7][3]
    assert place("s3", {"bucket": "b"}, None, "app") is place("consul", {}, None, "app") is None


@pytest.mark.slow
def test_every_backend_is_led_to_its_capsule(api, repository):
    text, producers = "", set()
    for number, (backend, config, workspace, where) in enumerate(BACKENDS):
        producers.add(moved(api, repository, where, echo(number))[0].id)
        text += reading(f"n{number}", backend, config, workspace)
        text += output(f"n{number}", f"data.terraform_remote_state.n{number}.outputs.it")

    consumer = api.deploy(repository(text))

    assert api.outputs(consumer) == {f"n{n}": n for n in range(len(BACKENDS))}
    assert edges(api, consumer) == producers


@pytest.mark.slow
def test_a_computed_read_in_a_child_is_a_dependency_for_as_long_as_the_code_has_it(api, repository):
    (net, net_code), (db, _) = (moved(api, repository, f"s3://b/prod/{n}") for n in ("net", "db"))
    config = {"bucket": "b", "key": "${terraform.workspace}/${each.key}"}
    blocks = {"it": {"for_each": "${toset(var.names)}", "backend": "s3", "config": config}}
    child = {"data": {"terraform_remote_state": blocks}, "variable": {"names": {}}}
    child["output"] = {"all": {"value": "${values(data.terraform_remote_state.it)[*].outputs.it}"}}

    def root(names):
        return module("m", "./m", names=json.dumps(names)) + echo("module.m.all")

    code = repository({"main.tf": root(["db", "net"]), "m/main.tf.json": json.dumps(child)})
    app = api.deploy(code, tofuWorkspace="prod")
    assert edges(api, app) == {net.id, db.id} and api.capsule(app.id).status == "active"
    old = api.plan(app)
    assert "Planning again" not in api.log(old)

    net_code.commit({"main.tf": echo('"two"')})
    api.apply(api.plan(net))
    assert (api.capsule(app.id).status, api.run(old.id).status) == ("stale", "expired")
    api.apply(api.plan(app))
    assert api.outputs(app) == {"it": ["one", "two"]}

    api.apply(api.wait(api.call("DELETE", f"/capsules/{db.id}").run))
    assert "which is destroyed" in api.plan(app).error
    code.commit({"main.tf": root(["net"])})
    api.apply(api.plan(app))
    assert edges(api, app) == {net.id} and api.capsule(app.id).status == "active"

    api.apply(api.wait(api.call("DELETE", f"/capsules/{net.id}").run))
    api.apply(api.wait(api.call("DELETE", f"/capsules/{app.id}").run))


@pytest.mark.slow
def test_a_sensitive_output_needs_consent_and_stays_masked(api, repository, cli):
    db, _ = moved(api, repository, "s3://b/db", echo() + SECRET)
    text = reading("db", "s3", {"bucket": "b", "key": "db"})
    plan = api.try_install(
        repository(text + echo('"at ${data.terraform_remote_state.db.outputs.password}"'))
    )
    step = f"dependency add app@production --state-of {db.name}@production --sensitive"
    assert step in api.run(plan.planRunId).error

    cli(*step.split())
    run = api.apply(api.plan(app := api.capsule(plan.capsuleId)))

    assert api.diff(run) and api.log(run) and api.outputs(app) == {}
    assert "this-is-a-secret" not in "".join(api.seen)
    assert api.state(app.id).outputs.it.value == "at this-is-a-secret"


@pytest.mark.slow
def test_a_stack_that_moves_first_reads_the_old_place_until_its_producer_follows(
    api, server, repository, cli, tmp_path
):
    old = server.world / unique()
    state = {"version": 4, "terraform_version": "1.9.0", "serial": 1, "lineage": "a"}
    old.write_text(json.dumps(state | {"outputs": {"it": {"value": "old", "type": "string"}}}))
    text = reading("net", "local", {"path": str(old)}) + echo(
        "data.terraform_remote_state.net.outputs.it"
    )
    app = api.deploy(repository(text), formerState="local://app/terraform.tfstate")
    assert api.outputs(app) == {"it": "old"} and not edges(api, app)

    net, _ = moved(api, repository, f"local://{old}")

    assert edges(api, app) == {net.id} and api.capsule(app.id).status == "stale"
    assert "already moved" in api.refusal_to_install(
        repository(echo()), name="b", formerState=f"local://{old}"
    )
    api.apply(api.plan(app))
    assert api.outputs(app) == {"it": "one"}

    cli("auto-update", "app")
    cli("release", net.name, "--yes", "--output", tmp_path / "taken")
    assert api.capsule(app.id).autoUpdatePaused and api.outputs(app) == {"it": "one"}
    api.apply(api.plan(app))
    assert api.outputs(app) == {"it": "old"} and not edges(api, app)


@pytest.mark.slow
def test_a_read_is_noted_whatever_its_backend_and_pg_may_leave_out_its_database(api, repository):
    db, _ = moved(
        api, repository, "pg://db.example.test:5432/x/terraform_remote_state.states/default"
    )
    text = reading("db", "pg", {}) + echo("data.terraform_remote_state.db.outputs.it")
    app = api.deploy(repository(text))
    assert api.outputs(app) == {"it": "one"} and edges(api, app) == {db.id}

    other = api.try_install(
        repository(reading("net", "http", {"address": f"{api.url}/none"})), name="b"
    )
    assert "Planning again" in api.log(api.run(other.planRunId))


@pytest.mark.slow
def test_a_default_in_place_of_a_withheld_output_is_named_and_masked(api, repository):
    app = api.deploy(code := repository(echo('"this-is-a-secret"')))
    moved(api, repository, "s3://b/db", echo() + SECRET)
    text = reading("db", "s3", {"bucket": "b", "key": "db"}, defaults='{ password = "none" }')
    code.commit({"main.tf": text + echo("data.terraform_remote_state.db.outputs.password")})

    run = api.plan(app)

    assert "this-is-a-secret" not in str(api.diff(run))
    assert "--sensitive" in str(api.get(f"/runs/{run.id}/logs").diagnostics)


def test_a_stack_that_reads_its_own_state_does_not_chase_itself(
    api, repository, cli, mirror, tmp_path
):
    code = repository(echo(1))
    programs.by_hand(code.path, mirror, "apply", "-auto-approve")
    (code.path / "terraform.tfstate").rename(tmp_path / "state")
    own = reading("me", "local", {"path": "terraform.tfstate"})
    code.commit({"main.tf": own + echo("data.terraform_remote_state.me.outputs.it + 1")})

    cli("install", code.url, "--name=app", "--state", tmp_path / "state", "--yes")

    (app,) = api.get(f"{api.home}/capsules").capsules
    assert (app.status, api.outputs(app), edges(api, app)) == ("active", {"it": 2}, set())


def test_a_stack_elsewhere_reads_plain_outputs_with_a_read_token(server, repository, mirror):
    owner = server.sign_up(operator=True, session=True).new_workspace()
    capsule = owner.deploy(repository(echo('toset(["a"])') + SECRET))
    address = f"{server.url}/api/v1/capsules/{capsule.id}/remote-state"

    def by_hand(token):
        text = reading("it", "http", {"address": address, "username": "any", "password": token})
        code = repository(text + output("all", "data.terraform_remote_state.it.outputs"))
        programs.by_hand(code.path, mirror, "apply", "-auto-approve")
        return json.loads(programs.by_hand(code.path, mirror, "output", "-json"))["all"]

    seen = by_hand(owner.with_token(["read"]).token)

    assert (seen["value"], seen["type"]) == ({"it": ["a"]}, ["object", {"it": ["set", "string"]}])
    for token in ("wrong", server.sign_up().token):
        with pytest.raises(AssertionError, match=r"auth|Unable to find"):
            by_hand(token)


def test_a_connection_reaches_the_environment_without_a_provider(api, repository, cli):
    api.connect({"OLD_BACKEND_KEY": "marker-4417-abcdef"}, displayName="old")
    code = repository(
        echo("1", block('provisioner "local-exec"', command='"echo is $OLD_BACKEND_KEY"'))
    )

    said = cli("install", code.url, "--name=app", "--env-connection", "old", "--yes").err

    assert "is [REDACTED]" in said
    cli("configure", "app", "--env-connection", "")
    assert "environmentConnections" not in api.config(api.get(f"{api.home}/capsules").capsules[0])


def test_terraform_workspace_is_what_it_is_by_hand(api, repository, mirror):
    text = "# terraform.workspace\n" + variable("a", default="{ terraform = { workspace = 1 } }")
    values = [
        "terraform.workspace",
        '"terraform.workspace is ${ tofu.workspace }, not $${terraform.workspace}"',
        '<<-T\n%{ if terraform.workspace == "blue" }terraform.workspace%{ endif }\nT\n',
        "var.a.terraform.workspace",
        "(terraform\n.workspace)",
        "{ (terraform.workspace) = !false }",
        "module.m.it",
    ]
    child = {"output": {"it": {"value": 'terraform.workspace "${upper(terraform.workspace)}"'}}}
    text += module("m", "./m") + output("it", f"[{', '.join(values)}]")
    code = repository({"main.tf": text, "m/main.tf.json": json.dumps(child)})
    capsule = api.deploy(code, tofuWorkspace="blue")

    for step in (["init"], ["workspace", "new", "blue"], ["apply", "-auto-approve"]):
        programs.by_hand(code.path, mirror, *step)

    assert api.outputs(capsule)["it"] == json.loads(
        programs.by_hand(code.path, mirror, "output", "-json", "it")
    )


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.slow
def test_a_read_within_a_check_is_led_to_its_capsule_too(is_json, api, repository):
    net, _ = moved(api, repository, f"{NOWHERE}/net")
    config, seen = {"address": f"{NOWHERE}/net"}, "data.terraform_remote_state.net.outputs.it"
    files = {"main.tf": echo()}
    if is_json:
        data = {"terraform_remote_state": {"net": {"backend": "http", "config": config}}}
        test = {"condition": "${" + seen + " == 2}", "error_message": "It saw ${" + seen + "}."}
        files["check.tf.json"] = json.dumps({"check": {"c": {"data": data, "assert": test}}})
    else:
        test = block("assert", condition=f"{seen} == 2", error_message=f'"It saw ${{{seen}}}."')
        files["check.tf"] = block('check "c"', reading("net", "http", config), test)

    run = api.install(repository(files))

    assert "It saw one." in api.log(run)
    api.apply(run)
    assert edges(api, api.capsule(run.capsuleId)) == {net.id}


def test_a_reader_that_was_applied_before_any_stack_moved_in_notices_its_producer(api, repository):
    state = {"version": 4, "terraform_version": "1.9.0", "serial": 1, "lineage": "a"}
    body = json.dumps(state | {"outputs": {"it": {"value": "old", "type": "string"}}}).encode()

    class Backend(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as old:
        threading.Thread(target=old.serve_forever, daemon=True).start()
        where = f"http://127.0.0.1:{old.server_port}"
        text = reading("net", "http", {"address": f"{where}/net"})
        text += reading("late", "http", {"address": where + "/${terraform_data.it.id}"})
        text += echo("data.terraform_remote_state.net.outputs.it")
        app = api.deploy(repository(text))
        old.shutdown()

    net, _ = moved(api, repository, f"{where}/net")

    assert edges(api, app) == {net.id} and api.capsule(app.id).status == "stale"


@pytest.mark.slow
def test_a_dependency_goes_with_its_block_though_a_check_reads_another(api, repository):
    net, _ = moved(api, repository, f"{NOWHERE}/net")
    db, _ = moved(api, repository, f"{NOWHERE}/db")
    seen = "data.terraform_remote_state.net.outputs.it"
    test = block("assert", condition=f'{seen} == "one"', error_message='"Another."')
    kept = block('check "c"', reading("net", "http", {"address": f"{NOWHERE}/net"}), test) + echo()
    code = repository(kept + reading("db", "http", {"address": f"{NOWHERE}/db"}))
    app = api.deploy(code)
    assert edges(api, app) == {net.id, db.id}

    code.commit({"main.tf": kept})
    api.apply(api.plan(app))

    assert edges(api, app) == {net.id}
