"""What can be checked without a container engine or a service manager."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from takosumi.base.settings import RunnerProfile, Settings
from takosumi.cli.main import app

ROOT = Path(__file__).parents[2]
DOCKERFILE, COMPOSE, UNIT = (
    (ROOT / "deploy" / name).read_text()
    for name in ("Dockerfile", "compose.yaml", "takosumi.service")
)
SERVICE = yaml.safe_load(COMPOSE)["services"]["takosumi"]


def value(text, start):
    return re.findall(rf"^{start}(.*)", text, re.MULTILINE)[-1]


def test_they_name_only_settings_and_commands_that_exist():
    named = re.findall(
        r"TAKOSUMI_(\w+)(?:=|: )(?:\$\{\w+:-)?([^\s}]+)", DOCKERFILE + COMPOSE + UNIT
    )
    settings = Settings(**{name.lower(): given for name, given in named})
    assert "Environment" not in UNIT and SERVICE["devices"] == ["/dev/net/tun"]
    assert (settings.sandbox, settings.on_stop) == ("bubblewrap", "interrupt")

    commands = typer.main.get_command(app).commands
    for argv in (json.loads(value(DOCKERFILE, "CMD ")), shlex.split(value(UNIT, "ExecStart="))[1:]):
        options = commands[argv[0]].make_context(argv[0], argv[1:]).params
        assert str(options["port"]) == value(DOCKERFILE, "EXPOSE ")


def test_the_image_is_built_from_files_that_docker_is_given_and_does_not_run_as_root():
    lines = re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in copied if not (ROOT / name).exists()] == []
    assert int(value(DOCKERFILE, "USER ").partition(":")[0]) > 0
    assert SERVICE["volumes"] == [f"home:{value(DOCKERFILE, 'VOLUME ')}"]


def test_each_gives_a_stopping_server_the_time_to_save_state():
    drain = Settings.model_fields["drain_seconds"].default
    assert drain + RunnerProfile().stop_grace_seconds + 30 < min(
        int(SERVICE["stop_grace_period"].removesuffix("s")),
        int(value(UNIT, "TimeoutStopSec=")),
        int(value(DOCKERFILE, "#.* --stop-timeout ").rstrip(".")),
    )
    assert value(UNIT, "KillMode=") == "process"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "takosumi.service"
    unit.write_text(UNIT.replace("/opt/takosumi/.venv", sys.prefix))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr
