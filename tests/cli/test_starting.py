"""The first minutes: help, completion, the demo and a first token."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from takosumi.cli.main import app
from tests.promises.surface import commands
from tests.support.api import Api
from tests.support.cli import on_terminal, plain, run
from tests.support.programs import free_port
from tests.support.repository import echo
from tests.support.server import clean_env


@pytest.mark.slow
def test_every_command_shows_its_help():
    names = [name for name, _ in commands("takosumi", typer.main.get_command(app))]
    shown = {name: CliRunner().invoke(app, [*name.split()[1:], "--help"]) for name in names}

    assert len(shown) > 100 and [name for name, it in shown.items() if it.exit_code] == []


def test_help_loads_no_server_code(tmp_path):
    shown = run(clean_env(tmp_path) | {"PYTHONPROFILEIMPORTTIME": "1"}, "--help")

    loaded = re.findall(r"\| +([\w.]+)$", shown.err, re.MULTILINE)
    server = r"takosumi\.(server|web|workflows|ledger|runner)|sqlalchemy|fastapi|uvicorn|dbos"
    assert "takosumi.cli.main" in loaded and "Exit codes" in shown.out
    assert [n for n in loaded if re.match(server, n)] == []


@pytest.mark.slow
def test_the_shell_completes_commands_and_names(env, api, repository):
    def complete(line, **changes):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        shown = run(env | words | changes | {"_TAKOSUMI_COMPLETE": "complete_bash"})
        assert shown.err == ""
        return shown.out.split()

    api.install(repository(echo()), name="shop")

    assert sorted(complete("takosumi ap")) == ["apply", "approve"]
    assert complete("takosumi status sh") == ["shop"]
    down = f"http://127.0.0.1:{free_port()}"
    assert complete("takosumi plan sh", TAKOSUMI_DEPLOY_CONTROL_URL=down) == []


@pytest.mark.slow
def test_the_demo_deploys_its_sample(tmp_path):
    shown = run(clean_env(tmp_path, data_dir=tmp_path / "my data 100%"), "demo", "--port", 0)

    assert (
        "Plan: 3 to create, 2 Outputs to change." in shown.out
        and 'greeting = "Hello, world!"' in shown.out
    )


@pytest.mark.slow
def test_on_a_terminal_the_demo_asks_and_keeps_serving(tmp_path):
    data = tmp_path / "my data 100%"
    env = clean_env(tmp_path, data_dir=data)
    run(env, "demo", "--port", 0)

    module = data / "demo/hello/main.tf"
    module.write_text(module.read_text().replace('"v1"', '"v2"'))
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
    subprocess.run(["git", *who, "commit", "-qam", "Edit"], cwd=module.parent, env=env, check=True)

    with on_terminal(env, "demo", "--port", 0) as terminal:
        terminal.expect_exact("Approve and apply?")
        assert "Plan: 2 to replace." in plain(terminal.before)
        terminal.sendline("y")
        terminal.expect_exact("keeps running until you press Ctrl-C")
        assert "Applied: 2 replaced" in terminal.before
        second = run(env, "serve", "--port", 0, code=1)
        assert "Another Takosumi is working" in second.err
        assert run(env, "outputs", "hello", "greeting").out == "Hello, world!\n"
        website = run(env, "runs", "website", "--json").json
        assert [(it["status"], it["summary"]["add"]) for it in website] == [("succeeded", 2)]
        terminal.sendintr()

    # Starting afresh also replaces the profile, whose token went with the data.
    profile = tmp_path / ".config/takosumi/profile.toml"
    shutil.rmtree(data)
    with on_terminal(env, "serve", "--port", 0) as terminal:
        terminal.expect_exact("The CLI on this machine is set up for it")
        assert run(env, "capsules", "--json").json == []
        terminal.sendintr()
    assert profile.stat().st_mode & 0o077 == 0

    # A restored server knows the profile's token, so at the same address nothing is left to do.
    run(env, "admin", "backup", tmp_path / "all.tar")
    env |= {"TAKOSUMI_DATA_DIR": str(tmp_path / "restored")}
    run(env, "admin", "restore", tmp_path / "all.tar", "--key-file", data / "master.key")
    port = re.search(r"127.0.0.1:(\d+)", profile.read_text())[1]
    with on_terminal(env, "serve", "--port", port) as terminal:
        terminal.expect_exact("The CLI on this machine is set up for it")
        terminal.sendintr()


def test_an_operator_makes_a_token_while_the_server_runs(cli, server):
    for flags in ([], ["--session"]):
        (token,) = cli(
            "admin", "token", "New@Example.test", *flags, data_dir=server.data
        ).out.split()
        (workspace,) = Api(server.url, token).get("/workspaces").workspaces
        assert (workspace.handle, workspace.type) == ("new", "personal")
    assert "not an email address" in cli("admin", "token", "x", data_dir=server.data, code=1).err


def test_a_demoted_operator_loses_local_repositories_at_once(cli, server, api, repository):
    cli("admin", "demote", api.email, data_dir=server.data)

    assert "Only an operator" in cli("install", repository(echo()).path, code=1).err
    assert "not an operator" in cli("admin", "demote", api.email, data_dir=server.data, code=1).err


def test_the_only_operator_stays_one(cli, tmp_path):
    cli("admin", "token", "only@example.test", "--operator", data_dir=tmp_path / "data")

    for _ in range(2):
        refusal = cli("admin", "demote", "only@example.test", data_dir=tmp_path / "data", code=1)
        assert "the only operator" in refusal.err


def test_the_run_script_says_that_python_is_missing(tmp_path):
    for name in ("run", "uv.lock", "pyproject.toml"):
        shutil.copy(Path(__file__).parents[2] / name, tmp_path)
    for program in ("cat", "cksum", "dirname"):
        (tmp_path / program).symlink_to(shutil.which(program))

    failed = subprocess.run(
        [tmp_path / "run", "demo"], env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )

    assert failed.returncode == 1 and "needs Python 3.11 or later" in failed.stderr


# As far as our own modules can tell, this is Windows.
AS_ON_WINDOWS = """
import builtins, runpy, sys, types
real, windows = builtins.__import__, types.ModuleType("sys")
vars(windows).update(vars(sys), platform="win32")
def portable(name, globals=None, *rest, **more):
    if (globals or {}).get("__name__", "").startswith("takosumi"):
        if name in ("fcntl", "resource", "pwd", "grp", "termios", "tty", "pty"):
            raise ImportError(name)
        if name == "sys":
            return windows
    return real(name, globals, *rest, **more)
builtins.__import__ = portable
runpy.run_module("takosumi", run_name="__main__")
"""


@pytest.mark.slow
def test_the_client_commands_need_no_module_that_windows_lacks(env, repository, tmp_path):
    code = repository(echo())
    install, local = (
        ["install", code.url, "--name=app", "--yes"],
        ["plan", "app", "--local", code.path],
    )
    for arguments in (
        ["--help"],
        install,
        local,
        ["state", "pull", "app", "--output", tmp_path / "it"],
    ):
        argv = [sys.executable, "-c", AS_ON_WINDOWS, *arguments]
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
