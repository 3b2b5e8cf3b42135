"""A small installation with one of most things, as a team would leave it before an upgrade."""

import signal

from tests.support.programs import eventually
from tests.support.repository import Repository, output, shell, thing, variable

SECRET = "correct-horse-battery"
NETWORK = (
    variable("cidr", type="string")
    + variable("password", sensitive="true")
    + thing("network", "{ cidr = var.cidr, password = var.password }")
    + output("cidr", "var.cidr")
    + output("url", '"https://network.example.test/"')
    + output("password", "var.password", sensitive="true")
)
# Replacing the server fails unless the file that the first apply left is still there.
_READS_THE_NOTE = shell("grep noted note.txt"), "depends_on = [terraform_data.kept]"
APP = (
    variable("cidr")
    + variable("password", sensitive="true")
    + thing("kept", "var.cidr", shell("echo noted > note.txt"))
    + thing("server", "var.password", *_READS_THE_NOTE, triggers_replace='"v1"')
    + output("release", "terraform_data.server.triggers_replace")
)


def _repository(path, main):
    made = Repository(path)
    made.commit({"main.tf": main})
    return made


def fill(server, folder):
    """Returns the owner, a plan that waits for review, and one that waits for a worker."""
    api = server.sign_up(operator=True, email="owner@example.test").new_workspace()
    server.member(api, "viewer")
    api.set_policy(allowedProviders=["hashicorp/random"], approvalRules=[{"environments": ["x"]}])
    connection = api.connect({"PASSWORD": "an-earlier-password"}, provider="hashicorp/random")
    secrets = {"password": {"connectionId": connection.id, "key": "PASSWORD"}}
    network = api.deploy(
        _repository(folder / "network", NETWORK),
        name="network",
        variables={"cidr": "10.0.0.0/16"},
        secretVariables=secrets,
        formerState="s3://states/network.tfstate",
        parallelism=4,
    )
    api.post(f"/connections/{connection.id}/rotate", {"values": {"PASSWORD": SECRET}})
    api.apply(api.configure(network, {"cidr": "10.1.0.0/16"}))
    spec = {
        "type": "interface.ui.surface",
        "version": "1",
        "document": {"launcher": True},
        "inputs": {"url": {"source": "capsule_output", "outputName": "url"}},
        "access": {"visibility": "workspace"},
    }
    owner = {"kind": "Capsule", "id": network.id}
    body = {"workspaceId": api.workspace.id, "name": "console", "ownerRef": owner, "spec": spec}
    api.post("/interfaces", body)
    code = _repository(folder / "app", APP)
    needs = {"producerCapsuleId": network.id, "outputs": {"cidr": {"from": "cidr", "to": "cidr"}}}
    app = api.deploy(code, source={"name": "app"}, dependencies=[needs], secretVariables=secrets)
    api.post(f"{api.home}/freezes", {"capsules": ["network"], "reason": "Quiet days"})
    api.post(f"{api.home}/backups")
    code.commit({})  # its snapshot shares the files of the one before
    api.sync(app.sourceId)
    code.commit({"main.tf": APP.replace('"v1"', '"v2"')})
    waiting = api.plan(app)
    server.stop()
    server.start("--no-worker")
    return api, waiting, api.post(f"/capsules/{network.id}/plan").run


def leave_an_apply(server, folder):
    """It ends while the server is down. Only its job folder knows which value is secret."""
    api, gate = server.api(), server.world / "gate"
    connection = api.connect({"WORD": SECRET}, provider="hashicorp/random")
    script = f"touch {gate}; while [ -e {gate} ]; do sleep 0.05; done; echo it is ${{var.word}}"
    code = variable("word") + thing("it", '"one"', shell(script))
    code += output("plain", "terraform_data.it.output") + output("word", "var.word")
    secrets = {"word": {"connectionId": connection.id, "key": "WORD"}}
    run = api.start_apply(api.install(_repository(folder / "job", code), secretVariables=secrets))
    eventually(gate.exists)
    server.stop(signal.SIGKILL)
    gate.unlink()
    eventually((server.job(run) / "exit.json").exists)
    return api, run


def read(api):
    """Every answer about it, by route."""
    query = f"?workspaceId={api.workspace.id}"
    routes = [f"/{noun}{query}" for noun in ("sources", "connections", "interfaces")]
    nouns = ("", "/members", "/projects", "/capsules", "/runs", "/graph", "/backups")
    nouns += ("/resources", "/freezes")
    routes += [api.home + noun for noun in nouns]
    for capsule in api.get(f"{api.home}/capsules").capsules:
        routes += [f"/capsules/{capsule.id}/{noun}" for noun in ("outputs", "state-versions")]
        routes += [f"/capsule-configs/{capsule.installConfigId}"]
        routes += [f"/sources/{capsule.sourceId}/snapshots"]
        routes += [f"/state-versions/{v.id}/state" for v in api.state_versions(capsule.id)]
        for run in (run for run in api.runs(capsule) if "planDigest" in run):
            routes += [f"/runs/{run.id}{noun}" for noun in ("", "/plan", "/logs")]
    answers = {route: api.get(route) for route in routes}
    # Read last and compared first, since each download of a state adds to it.
    return {f"{api.home}/activity": api.get(f"{api.home}/activity")} | answers
