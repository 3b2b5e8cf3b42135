"""The script in docs/api.md, run as it is printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from takosumi.client import Client, Failed
from takosumi.schemas.installs import InstallRequest
from tests.support.repository import echo, shell, thing

PAGE = Path(__file__).parents[2] / "docs/api.md"
(SCRIPT,) = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text("utf-8"))


@pytest.fixture
def deploy(api):
    def run(url, code):
        env = {"TAKOSUMI_DEPLOY_CONTROL_URL": api.url, "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token}
        argv = [sys.executable, "-c", SCRIPT, url]
        done = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.slow
def test_the_script_deploys_and_says_why_whenever_it_does_not(deploy, api, repository):
    code = repository("resource {")
    assert "The sync failed" in deploy(f"{code.url}-missing", 1)
    assert re.search("The install failed: .*main.tf", deploy(code.url, 1))

    code.commit({"main.tf": echo()})
    shown = deploy(code.url, 0)
    assert "+ terraform_data.it will be created\n" in shown and "{'it': 'one'}" in shown
    (capsule,) = api.get(f"{api.home}/capsules").capsules

    code.commit({"main.tf": echo('"two"')})
    assert '"one" -> "two"' in deploy(code.url, 0)

    runs = api.runs(capsule)
    away = code.path.rename(code.path.with_name("away"))
    assert "The sync failed" in deploy(code.url, 1)
    assert api.runs(capsule) == runs
    away.rename(code.path)

    code.commit({"main.tf": echo('tonumber("x")')})
    assert re.search("The plan failed .*main.tf:2", deploy(code.url, 1))

    code.commit({"main.tf": thing("other")})
    shown = deploy(code.url, 3)
    assert "terraform_data.it will be destroyed" in shown and "needs approval" in shown
    assert api.addresses(capsule.id) == {"terraform_data.it"}

    code.commit({"main.tf": echo('"two"') + thing("bad", "1", shell("expr 6000 + 1; exit 7"))})
    assert re.search("(?s)The apply failed .*exit status 7.*ends with.*6001", deploy(code.url, 1))


def test_a_failure_carries_its_run_and_diagnostics(api, repository):
    request = InstallRequest.model_validate(api.install_body(repository(echo('tonumber("x")'))))

    with Client(api.url, api.token) as client:
        with pytest.raises(Failed) as raised:
            client.install_and_plan(api.workspace.id, request)
        failure = raised.value
        with pytest.raises(ValueError, match="has no plan"):
            client.apply_and_wait(failure.run)

    assert (failure.step, failure.code) == ("plan", failure.run.error_code)
    assert [item.place for item in failure.diagnostics] == ["main.tf:2"]
