"""The typed client."""

import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import pytest

from takosumi.client import ApiError, Client, Unreachable
from takosumi.schemas import codec
from takosumi.schemas.installs import InstallCapsule, InstallRequest, InstallSource
from takosumi.schemas.workspaces import MemberCreate, ProjectCreate, WorkspacePatch
from tests.support.programs import free_port
from tests.support.repository import echo, variable


@pytest.fixture
def client(api):
    with Client(f"{api.url}/api/v1/", f" {api.token}\r\n") as client:  # as they get pasted
        yield client


@pytest.mark.slow
def test_a_program_deploys_a_repository_and_loses_no_digit(client, api, repository):
    number = Decimal("12345678901234567890.123456789012345")
    repo = repository(variable("n", type="number") + echo("var.n"))
    request = InstallRequest(
        source=InstallSource(name="code", url=repo.url, ref="main"),
        capsule=InstallCapsule(name="app", environment="production"),
        variables={"n": number},
    )

    plan = client.install(api.workspace.id, request, key="once")
    assert client.install(api.workspace.id, request, key="once") == client.install_plan(plan.id)
    run = client.run(plan.plan_run_id)
    assert [item.action for item in client.plan_diff(run.id).resources] == ["create"]
    with pytest.raises(ApiError) as refusal:
        client.apply(run.id, plan_digest="sha256:0")
    assert (refusal.value.status, refusal.value.details["reason"]) == (409, "plan_digest_mismatch")
    client.apply(run.id, plan_digest=run.plan_digest)
    events = list(client.stream(run.id))

    assert events[-1].run == client.wait(run.id) and events[-1].run.status == "succeeded"
    assert [line for event in events for line in event.lines or []] == client.logs(run.id).lines
    assert client.outputs(run.capsule_id).workspace_outputs == {"it": number}
    assert [r.address for r in client.inventory(run.capsule_id).resources] == ["terraform_data.it"]
    assert [s.id for s in client.snapshots(run.source_id)] == [run.source_snapshot_id]
    assert [v.generation for v in client.state_versions(run.capsule_id)] == [1]


def test_lists_follow_every_page(client, api):
    home = api.workspace.id
    made = [client.create_project(home, ProjectCreate(name="P", slug=f"p{n}")) for n in range(105)]

    assert "nextCursor" in api.get(f"{api.home}/activity")
    events = [e.target_id for e in client.activity(home) if e.action == "project.created"]
    assert events == [project.id for project in reversed(made)]


def test_a_program_manages_a_workspace(client, server, api):
    home = api.workspace.id
    assert client.update_workspace(home, WorkspacePatch(display_name="蛸")) == client.workspace(
        home
    )
    member = client.add_member(home, MemberCreate(email=server.sign_up().email))
    assert client.change_role(home, member.account_id, "admin").roles == ["admin"]
    assert client.remove_member(home, member.account_id).status == "suspended"
    with pytest.raises(ApiError) as refusal:
        client.capsule("no?such#one")
    assert refusal.value.code == "not_found" and "no?such#one" in refusal.value.message
    assert refusal.value.request_id


NEW_VALUES = {
    ("level", "info"): "notice",
    ("action", "create"): "conjure",
    ("status", "pending"): "hatching",
    ("effect", "warn"): "whisper",
}


def as_if_newer(value):
    if isinstance(value, dict):
        return {"added": {"by": ["a newer server"]}} | {
            key: NEW_VALUES.get((key, item), item) if isinstance(item, str) else as_if_newer(item)
            for key, item in value.items()
        }
    return list(map(as_if_newer, value)) if isinstance(value, list) else value


@pytest.fixture
def newer(api):
    """The server, behind a proxy that adds a field to every object and renames some values."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = api.http.get(api.url + self.path)
            if self.path.endswith("/stream"):
                parts = [line.partition(b"data: ") for line in answer.content.split(b"\n")]
            else:
                parts = [(b"", b"", answer.content)]
            self.send_response(answer.status_code)
            self.end_headers()
            for before, label, data in parts:
                data = data and codec.dumps(as_if_newer(codec.loads(data)))
                self.wfile.write(before + label + data + b"\n")

        def do_PATCH(self):
            site.received = codec.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as site:
        site.url = f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.slow
def test_the_client_and_the_commands_read_a_newer_server(newer, api, cli, repository):
    rule = {"name": "a", "effect": "warn", "when": "true", "message": "Look"}
    api.set_policy(rules=[rule, rule | {"name": "b"}])
    run = api.install(repository(echo()))

    with Client(newer.url, api.token) as client:
        assert client.capsule(run.capsuleId).status == "hatching"
        assert [item.action for item in client.plan_diff(run.id).resources] == ["conjure"]
        assert "notice" in {line.level for e in client.stream(run.id) for line in e.lines or []}

    shown = cli("status", run.id, deploy_control_url=newer.url).out
    assert "terraform_data.it has the action conjure" in shown
    assert "Plan:" in cli("logs", run.id, deploy_control_url=newer.url).out

    # What it does not know, it must not take out of a policy.
    cli("policy", "remove", "b", deploy_control_url=newer.url)
    (kept,) = newer.received["policy"]["rules"]
    assert kept["effect"] == "whisper" and "added" in kept and "added" in newer.received["policy"]


@pytest.mark.parametrize(
    "url", ["", "host:80", "http://", "http://h:port", "http://h:99999", "https://a:hunter2@h"]
)
def test_a_mistyped_address_is_refused_at_once(url):
    with pytest.raises(ValueError, match=r"like https://HOST or http://HOST:PORT\.$"):
        Client(url, "token")


def test_a_closed_port_is_unreachable():
    with pytest.raises(Unreachable, match="Connection refused"):
        Client(f"http://127.0.0.1:{free_port()}", "token").capabilities()


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, b"<html>", "answered 200.*Check the address"),
        (502, b"<html>", "answered 502.*Check the address"),
        (301, b"<html>", "redirects to /new.*Check the address"),
        (200, b'{"apiVersion": 2}', "cannot read `apiVersion`.*upgrade the client"),
    ],
)
def test_another_kind_of_server_is_recognised(status, body, said):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Location", "/new")
            self.send_header("X-Request-Id", "1")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Page) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        with pytest.raises(ApiError, match=said):
            Client(f"http://127.0.0.1:{site.server_port}", "token").capabilities()
