"""An OpenTofu version per Capsule, from a conda channel on loopback."""

import hashlib
import io
import json
import shutil
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zstandard

from takosumi.runner import tools
from takosumi.runner.scan.outline import read_outline
from takosumi.runner.tofu import releases
from tests.support.api import key
from tests.support.in_process import run_here
from tests.support.repository import block, echo, module
from tests.support.server import clean_env

OLD, USUAL = "1.9.1", "1.11.5"


def requires(constraint):
    return block("terraform", required_version=json.dumps(constraint))


def packed(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return zstandard.compress(buffer.getvalue(), 1)


@pytest.fixture
def channel(tmp_path):
    """It offers OpenTofu 1.9.1, and counts the downloads."""
    from rattler import Subdir

    subdir, stem, top = str(Subdir.current()), f"opentofu-{OLD}-0", tmp_path / "channel"
    record = {"name": "opentofu", "version": OLD, "build": "0", "build_number": 0, "subdir": subdir}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/tofu", "path_type": "hardlink"}]}
    info = {"info/index.json": record, "info/paths.json": paths}
    program = (tools.install(f"opentofu={OLD}") / "bin/tofu").read_bytes()
    for folder in subdir, "noarch":
        (top / folder).mkdir(parents=True)
    with zipfile.ZipFile(package := top / subdir / f"{stem}.conda", "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        texts = {name: json.dumps(value).encode() for name, value in info.items()}
        archive.writestr(f"info-{stem}.tar.zst", packed(texts))
        archive.writestr(f"pkg-{stem}.tar.zst", packed({"bin/tofu": program}))
    record["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    (top / subdir / "repodata.json").write_text(
        json.dumps({"packages.conda": {package.name: record}})
    )
    (top / "noarch/repodata.json").write_text('{"packages": {}}')

    class Counting(SimpleHTTPRequestHandler):
        def do_GET(self):
            service.downloads += self.path.endswith(".conda")
            return self.send_error(403) if service.is_closed else super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Counting, directory=tmp_path)) as service:
        service.url = f"http://127.0.0.1:{service.server_port}/channel"
        service.downloads, service.is_closed = 0, False
        service.handle_error = lambda *_: None  # the client hangs up on requests that it raced
        threading.Thread(target=service.serve_forever, args=[0.02]).start()
        yield service
        service.shutdown()


@pytest.mark.slow
def test_capsules_run_the_version_that_they_name(new_server, channel, repository, tmp_path, capsys):
    server = new_server(opentofu_channel=channel.url).start()
    api = server.api()
    env = clean_env(tmp_path, deploy_control_url=api.url, deploy_control_token=api.token)
    code = repository(
        {"main.tf": echo() + module("child", "./child"), "child/main.tf": requires("~> 1.9.0")}
    )

    refusal = api.refusal_to_install(code)
    assert '"child" has required_version = "~> 1.9.0"' in refusal and USUAL in refusal
    assert "from 1.9.0 on" in api.refusal_to_install(code, opentofuVersion="1.8.8")
    assert f"choices are: {OLD}." in api.refusal_to_install(code, opentofuVersion="1.9.99")

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda n: api.install(code, name=n, opentofuVersion=OLD), "ab")
    assert (first.opentofuVersion, second.opentofuVersion, channel.downloads) == (OLD, OLD, 1)
    channel.is_closed = True
    capsule = api.capsule(api.apply(first).capsuleId)

    # A worker that has never had the plan's version.
    shutil.rmtree(server.folder / ".cache")
    assert api.apply(second, "failed").errorCode == "opentofu_version_unavailable"
    channel.is_closed = False
    assert api.apply(api.plan(api.capsule(second.capsuleId))).opentofuVersion == OLD

    said = run_here(env, capsys, "configure", "a", "--opentofu", "default").expect(1).err
    assert "required_version" in said and api.config(capsule).opentofuVersion == OLD
    code.commit({"child/main.tf": requires(">= 1.10")})
    assert api.plan(capsule).errorCode == "opentofu_version_mismatch"
    run_here(env, capsys, "plan", "a", "--opentofu", "default")
    assert "opentofuVersion" not in api.config(capsule)
    assert api.apply(api.runs(capsule)[0]).opentofuVersion == USUAL


@pytest.mark.slow
def test_an_apply_takes_the_version_of_its_plan_when_the_servers_has_changed(
    new_server, channel, repository
):
    old = {"tofu": str(tools.install(f"opentofu={OLD}") / "bin/tofu")}
    config = {"runner_profiles": {"opentofu-default": old}}
    server = new_server(config=config, opentofu_channel=channel.url).start()
    api = server.api()
    run = api.install(repository(echo()))
    (server.folder / "server.toml").write_text("")
    server.restart()

    capsule = api.capsule(api.apply(run).capsuleId)

    assert (api.state(capsule.id).terraform_version, channel.downloads) == (OLD, 1)
    assert api.plan(capsule).opentofuVersion == USUAL


def test_a_version_is_three_numbers_and_nothing_else(api):
    for text in (
        "1.9",
        "1.9.*",
        ">=1.9.1",
        "1.9.1 git",
        "../1.9.1",
        "1.9.1\n",
        "1.09.1",
        "1.9.\u0661",
        "",
    ):
        body = api.install_body("https://127.0.0.1:1/code.git", opentofuVersion=text)
        error = api.refused(400, "POST", f"{api.home}/install-plans", body, headers=key())
        assert "a whole version" in error.message, text


def test_constraints_are_read_as_opentofu_reads_them(tmp_path):
    for constraint in "1.9.1", "= v1.9.1", ">=1.9, <1.10", "~> 1.8", "~> 1.9.0", "~> 1", "!= 1.9":
        assert releases.accepts(constraint, OLD), constraint
    for constraint in (
        "1.9",
        "~> 1.8.0",
        "~> 1.10",
        "> 1.9.1",
        ">= 1.0, != 1.9.1",
        "<= 1.9",
        "~> 0.9",
    ):
        assert not releases.accepts(constraint, OLD), constraint

    (tmp_path / "main.tf").write_text(requires("< 1"))
    (tmp_path / "z.tf.json").write_text('{"terraform": {"required_version": "> 0"}}')
    assert read_outline(tmp_path).required_versions == ["< 1", "> 0"]
    (tmp_path / "a_override.tf").write_text(requires(">= 1"))
    assert read_outline(tmp_path).required_versions == [">= 1"]
