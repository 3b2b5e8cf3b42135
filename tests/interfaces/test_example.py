"""The apps in examples/, run as they are."""

import re
import ssl
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pexpect
import pytest
import trustme
from markdown_it import MarkdownIt

from tests.support.cli import AUTHOR, type_in
from tests.support.interfaces import Declared, literal, spec
from tests.support.oauth import static_client
from tests.support.programs import eventually, free_port, listens, service
from tests.support.repository import shell, thing

pytestmark = pytest.mark.slow
TOP = Path(__file__).parents[2]
EXAMPLES = TOP / "examples"


def running(folder, app, port, log, env, *options):
    argv = [sys.executable, "-B", "-m", "uvicorn", app, "--app-dir", EXAMPLES / folder]
    return service([*argv, "--port", str(port), *options], port, log, env=env)


def browser_of(person, trust):
    return httpx2.Client(
        verify=ssl.create_default_context(cafile=trust),
        cookies={"takosumi_session": person.token},
        headers={"Accept": "text/html"},
        follow_redirects=True,
        trust_env=False,
        timeout=120,
    )


def notes_on(page):
    assert page.status_code == 200, page.text
    return re.findall("<li>(.*?)</li>", page.text)


def test_the_readme_works_as_it_is_written(new_server):
    server, ports = new_server().start(), [free_port(), free_port()]
    text = (EXAMPLES / "README.md").read_text()
    text = re.sub("844([12])", lambda found: str(ports[int(found[1]) - 1]), text)
    blocks = [block.content for block in MarkdownIt().parse(text) if block.info == "sh"]
    *setup, revoke, grant, stop = (f"{{\n{block}}}; " for block in blocks)
    (server.folder / ".gitconfig").write_text(AUTHOR)
    home, url = str(server.folder), f"https://localhost:{ports[1]}"
    env = {"HOME": home, "TMPDIR": home, "PATH": server.env["PATH"], "LANG": "C.UTF-8"}
    options = {"encoding": "utf-8", "timeout": 120, "echo": False, "dimensions": (50, 120)}

    with pexpect.spawn("bash --norc --noediting -e", env=env, cwd=TOP, **options) as terminal:
        terminal.sendline("trap 'kill $(jobs -p)' EXIT")
        for commands in setup:
            type_in(terminal, commands)
        eventually(lambda: all(map(listens, ports)), "the apps")
        me = server.sign_up(session=True, email="operator@localhost")
        browser = browser_of(me, next(server.folder.glob("*/cert.pem")))
        assert notes_on(browser.get(url)) == []
        (note,) = notes_on(browser.post(url, data={"text": "Water the plants"}))
        assert "assistant@" in type_in(terminal, revoke)
        assert browser.get(url).status_code == 403
        type_in(terminal, grant)
        assert notes_on(browser.get(url)) == [note]
        type_in(terminal, stop)
        eventually(lambda: not any(map(listens, ports)), "the apps to stop")


def test_notes_answers_under_its_own_host_name_behind_a_proxy(server, tmp_path):
    api, port = server.sign_up(operator=True, session=True).new_workspace(), free_port()
    notes = Declared.new(api, spec(literal(url := "https://notes.example.test/mcp")))
    notes.vouch()  # before anything else, so that the name is never looked up
    notes.bind(api.workspace.ownerUserId, delivery="oauth2")
    app = static_client(server).api(api, workspace_id=api.workspace.id)
    env = {"ISSUER": server.url, "MCP_URL": url}

    def status(host):
        token = app.post(f"{notes.route}/token", {"permission": "mcp.invoke"}).access_token
        headers = {"Host": host, "Authorization": f"Bearer {token}", "Accept": "application/json"}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        address = f"http://127.0.0.1:{port}/mcp"
        return httpx2.post(address, json=call, headers=headers, trust_env=False).status_code

    with running("notes", "server:app", port, tmp_path / "notes.log", env):
        assert (status("notes.example.test"), status("other.example.test")) == (200, 421)


def test_two_servers_and_two_callers(new_server, repository, tmp_path):
    authority, trust, key = trustme.CA(), tmp_path / "authority.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    ports = {name: free_port() for name in ("notes", "diary", "chat", "mail")}
    urls = {name: f"https://127.0.0.1:{port}" for name, port in ports.items()}
    allowed = f"127.0.0.1:{ports['notes']},127.0.0.1:{ports['diary']}"
    server = new_server(git_allowed_hosts=allowed, env={"SSL_CERT_FILE": str(trust)}).start()
    api = server.sign_up(operator=True, session=True).new_workspace()
    person = server.member(api, "viewer", session=True)
    ada, owner = browser_of(person, trust), browser_of(api, trust)
    code = {
        folder: repository(
            {
                file: (EXAMPLES / folder / file).read_text()
                for file in ("main.tf", ".well-known/takosumi.json")
            }
        )
        for folder in ("notes", "assistant")
    }

    def takosumi(*arguments):
        access = {
            "TAKOSUMI_DEPLOY_CONTROL_URL": api.url,
            "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
        }
        done = server.command(*arguments, **access, TAKOSUMI_WORKSPACE=api.workspace.handle)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(name, folder, app, env):
        log, env = tmp_path / f"{name}.log", env | {"SSL_CERT_FILE": trust}
        apps.enter_context(running(folder, app, ports[name], log, env, "--ssl-certfile", key))

    def offer(name):
        capsule = api.deploy(code["notes"], name=name, endpoint=urls[name])
        (found,) = api.get(
            "/interfaces", workspaceId=api.workspace.id, ownerId=capsule.id
        ).interfaces
        proof = f"/interfaces/{found.metadata.id}/host-proof"
        env = {"ISSUER": server.url, "MCP_URL": api.outputs(capsule).mcp_url}
        start(name, "notes", "server:app", env | {"HOST_PROOF": api.post(proof).challenge})
        assert api.post(proof).proved
        return capsule, Declared(api, found.metadata.id)

    def install_caller(name, *choice):
        address = ("--name", name, "--endpoint", urls[name])
        takosumi("install", code["assistant"].url, *address, *choice, "--yes")
        lines = takosumi("outputs", name, "env").split()
        start(name, "assistant", "app:app", dict(line.split("=", 1) for line in lines))

    def through_both(browser, path="/"):
        return [browser.get(urls[name] + path) for name in ("chat", "mail")]

    def undisturbed():
        for path in ("/", "/login"):
            assert list(map(notes_on, through_both(ada, path))) == [written, written]

    with ExitStack() as apps:
        capsule, notes = offer("notes")
        install_caller("chat")
        assert notes_on(ada.get(urls["chat"])) == []
        ada.post(urls["chat"], data={"text": "Water the plants"})
        assert ada.post(f"{urls['notes']}/mcp", json={}).status_code == 401

        # A second server disturbs nobody, and a person's notes are the same through both callers.
        _, diary = offer("diary")
        install_caller("mail", "--interface", "notes=notes")
        ada.get(urls["mail"])
        written = notes_on(ada.post(urls["mail"], data={"text": "Buy soil"}))
        assert [note.partition("@")[0] for note in written] == [
            "Water the plants (through chat",
            "Buy soil (through mail",
        ]
        undisturbed()
        assert notes_on(owner.get(urls["chat"])) == []

        # Nor does a failed apply.
        code["notes"].commit({"broken.tf": thing("broken", '"one"', shell("exit 1"))})
        api.apply(api.plan(capsule), expect="failed")
        undisturbed()

        # A revocation holds through both, and through a new sign-in. So does the next grant.
        takosumi("interface", "revoke", notes.id, person.email)
        for path in ("/", "/login"):
            assert [page.status_code for page in through_both(ada, path)] == [403, 403]
        assert list(map(notes_on, through_both(owner))) == [[], []]
        takosumi("interface", "bind", notes.id, person.email, "mcp.invoke")
        undisturbed()

        # A destroyed server is not replaced by the other.
        takosumi("destroy", "notes", "--yes")
        assert [page.status_code for page in through_both(ada)] == [403, 403]
        for page in through_both(ada, "/login"):
            assert page.status_code == 503 and "You cannot sign in to this app" in page.text
        assert diary.bindings == [] and "POST" not in (tmp_path / "diary.log").read_text()
