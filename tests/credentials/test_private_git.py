import base64
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from takosumi.base.errors import Failure, SetupError
from takosumi.base.git_url import GitUrl
from takosumi.base.network import Guard
from takosumi.runner import tools
from takosumi.runner.git.command import HttpsToken, Remote
from takosumi.runner.git.mirror import list_refs
from tests.support.gitea import Gitea, ssh_key_pair
from tests.support.leaks import command_lines, leaks_in, stored
from tests.support.repository import echo


def ssh_path():
    fetched = [] if shutil.which("ssh") else [str(tools.install("openssh") / "bin")]
    return os.pathsep.join([os.environ["PATH"], *fetched])


@pytest.fixture
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")).running() as gitea:
        yield gitea


def git_connection(api, kind, values, **settings):
    body = {"kind": kind, "values": values, "scopeHints": {"providerSettings": settings}}
    made = api.post("/connections", body | {"workspaceId": api.workspace.id}).connection
    return made.id, api.post(f"/connections/{made.id}/test")


@pytest.mark.slow
def test_a_private_repository_installs_over_https_and_ssh(gitea, new_server, repository, tmp_path):
    (private_key, public_key), (other_key, other_public) = ssh_key_pair(), ssh_key_pair()
    gitea.host_privately(repository(echo()), "infra")
    gitea.post("/repos/team/infra/keys", title="deploy", key=public_key, read_only=True)
    https = f"https://localhost:{gitea.port}/team/infra.git"
    ssh = f"ssh://git@127.0.0.1:{gitea.ssh_port}/team/infra.git"
    server = new_server(
        git_allowed_hosts=f"localhost:{gitea.port},127.0.0.1:{gitea.ssh_port}",
        env={"GIT_SSL_CAINFO": str(gitea.authority), "PATH": ssh_path()},
    ).start()
    api = server.sign_up().new_workspace()

    def token(value, url=https):
        values = {"GIT_HTTPS_TOKEN": value}
        return git_connection(api, "source_git_https_token", values, repositoryUrl=url)

    def key(value, known_hosts=gitea.known_hosts):
        settings = {"repositoryUrl": ssh, "knownHostsEntry": known_hosts}
        return git_connection(api, "source_git_ssh_key", {"GIT_SSH_PRIVATE_KEY": value}, **settings)

    assert "Git Connection" in api.refusal_to_install(https)
    other_host = f"[127.0.0.1]:{gitea.ssh_port} {other_public}"
    for (_, tested), checked, cause in [
        (token("marker-stale"), "service", "Git Connection that can read it"),
        (key(other_key), "service", "Permission denied"),
        (key(private_key, other_host), "service", "knownHostsEntry"),
        (token(gitea.token, https.replace("localhost", "127.0.0.1")), "shape", "ALLOWED_HOSTS"),
    ]:
        assert (tested.status, tested.checked) == ("pending", checked)
        assert cause in tested.detail

    token_id, tested = token(gitea.token + "\n")
    assert (tested.status, tested.checked) == ("verified", "service"), tested
    assert api.install(https, source={"authConnectionId": token_id}).summary.add == 1

    # The files are saved as on Windows.
    for name, text in (("key", private_key.strip()), ("hosts", gitea.known_hosts + "\n")):
        (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
    files = ["--ssh-key", tmp_path / "key", "--known-hosts", tmp_path / "hosts"]
    me = {"TAKOSUMI_DEPLOY_CONTROL_URL": server.url, "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token}
    added = server.command(
        "connection",
        "add-git",
        "code",
        ssh,
        *files,
        "--workspace",
        api.workspace.id,
        "--json",
        **me,
    )
    assert added.returncode == 0, added.stdout + added.stderr
    by_key = {"authConnectionId": json.loads(added.stdout)["connection"]["id"]}
    assert api.install(ssh, name="over-ssh", source=by_key).summary.add == 1

    elsewhere = {"workspaceId": api.workspace.id, "name": "x", "url": "https://example.test/a.git"}
    elsewhere["authConnectionId"] = token_id
    assert "is not sent to example.test" in api.refused(400, "POST", "/sources", elsewhere).message
    markers = [gitea.token, "marker-stale", private_key.splitlines()[3]]
    assert not leaks_in(stored(server) | {"responses": "".join(api.seen).encode()}, markers)

    # This process was not told of the authority.
    remote = Remote(GitUrl.parse(https), Guard(operator=True), HttpsToken("team", gitea.token))
    with pytest.raises(Failure, match="ca_file"):
        list_refs(remote, tmp_path)


def test_a_host_that_the_guard_could_not_look_up_is_not_left_to_git(tmp_path):
    url = GitUrl.parse(f"git@{'a' * 64}.invalid:a.git")  # too long a label to be sent to DNS

    with pytest.raises(Failure, match="was not found"):
        list_refs(Remote(url, Guard()), tmp_path)


def test_a_token_is_on_no_command_line_and_follows_no_redirect(tmp_path):
    token, asked, running = "marker-in-flight-61c0", [], {}

    class Redirecting(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path.partition("/info")[0], self.headers["Authorization"]))
            running.update(command_lines())
            self.send_response(302)
            self.send_header("Location", "/b.git/info/refs?service=git-upload-pack")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirecting) as host:
        threading.Thread(target=host.serve_forever, args=[0.02]).start()
        url = GitUrl.parse(f"http://127.0.0.1:{host.server_port}/a.git")
        try:
            with pytest.raises(Failure, match="redirects"):
                list_refs(Remote(url, Guard(operator=True), HttpsToken("me", token)), tmp_path)
        finally:
            host.shutdown()

    assert asked == [("/a.git", "Basic " + base64.b64encode(f"me:{token}".encode()).decode())]
    assert any(url.text.encode() in line for line in running.values())
    assert not leaks_in(running, [token])


def test_a_repository_above_the_data_folder_lends_git_no_configuration(repository):
    wanted, around = repository(""), repository("")
    around.git("config", f"url.{around.url}.insteadOf", wanted.url)
    wanted.git("branch", "odd\u2028name")
    remote = Remote(GitUrl.parse(wanted.url), Guard(operator=True))

    assert "refs/heads/odd\u2028name" in list_refs(remote, around.path / "data")[1]


def test_a_git_that_would_ignore_our_settings_is_refused(tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.30.2\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(SetupError, match=r"2\.30\.2\. Install git 2\.31"):
        tools.require_git()
