"""An OpenTofu version per Capsule, from a conda channel on loopback."""

import hashlib
import io
import json
import os
import re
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
from tests.support import programs
from tests.support.api import key
from tests.support.in_process import run_here
from tests.support.repository import block, echo, module, variable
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

    refusal = api.refusal_to_install(code, opentofuVersion=USUAL)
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

    said = run_here(env, capsys, "configure", "a", "--opentofu", USUAL).expect(1).err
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


@pytest.mark.slow
def test_the_version_follows_from_the_repository(new_server, channel, repository):
    server = new_server(opentofu_channel=channel.url).start()
    api = server.api()
    code = repository({"a/main.tf": echo() + requires("< 1.10")})
    capsule = api.deploy(code, modulePath="a")
    assert api.state(capsule.id).terraform_version == OLD

    def planned(files):
        code.commit(files)
        return api.plan(capsule)

    assert planned({"a/main.tf": echo()}).opentofuVersion == USUAL
    assert planned({".opentofu-version": f"\ufeffv{OLD}\r\n"}).opentofuVersion == OLD
    assert planned({"a/.opentofu-version": "latest"}).opentofuVersion == USUAL
    missing = planned({"a/.opentofu-version": "1.10.6"})
    assert missing.opentofuVersion == USUAL and "names 1.10.6" in str(
        api.get(f"/runs/{missing.id}/logs")
    )
    assert f"None of {OLD}, {USUAL} fits" in planned({"a/main.tf": requires("~> 1.5.0")}).error


def test_the_default_is_the_newest_patch_that_the_channel_offers(monkeypatch, tmp_path):
    def install(spec, channel=None):
        (folder := tmp_path / "takosumi/programs" / spec.replace("==", "-")).mkdir(
            parents=True, exist_ok=True
        )
        (folder / ".installed").touch()
        return folder

    offered = {"1.9.1", USUAL, "1.11.10", "1.12.0"}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tools, "offered_tofus", lambda _: offered)
    monkeypatch.setattr(tools, "install", lambda spec, **_: install(re.sub("=+", "==", spec)))

    def default():
        return tools._default_tofu("any", fetch=True).parts[-3]

    assert default() == "opentofu-1.11.10"
    offered.add("1.11.11")
    assert default() == "opentofu-1.11.10"
    os.utime(tmp_path / "takosumi/opentofu-listed", (0, 0))
    assert default() == "opentofu-1.11.11"


@pytest.mark.slow
def test_what_came_with_1_12_is_scanned_and_its_destroy_may_forget(
    new_server, repository, tmp_path
):
    """No 1.12 is at hand. This one only says that it is, and notes how it is called."""
    fake = tmp_path / "later" / "tofu"
    fake.parent.mkdir()
    facts = json.dumps({"terraform_version": "1.12.0", "platform": programs.tofu().platform})
    fake.write_text(
        f"#!/bin/sh\n[ $1 = version ] && echo '{facts}' && exit\necho \"$*\" >> {tmp_path}/calls\n"
        f'exec {programs.tofu().path} $(echo "$*" | sed s/-suppress-forget-errors//)\n'
    )
    fake.chmod(0o755)
    server = new_server(config={"runner_profiles": {"later": {"tofu": str(fake)}}}, sandbox="none")
    api = server.start().api()
    newer = variable("a", const="true", default=1) + block(
        "language", block("compatible_with", opentofu='">= 1.12"')
    )
    newer += echo("1", block("lifecycle", destroy="false"))
    refusal = api.refusal_to_install(repository(newer), opentofuVersion=USUAL)
    assert "which needs OpenTofu 1.12" in refusal

    capsule = api.deploy(repository(echo()), runnerId="later", source={"name": "b"})
    api.apply(api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run))

    applies = [it for it in (tmp_path / "calls").read_text().splitlines() if it.startswith("apply")]
    assert ["-suppress-forget-errors" in it for it in applies] == [False, True]


def test_check_refuses_what_an_install_would_and_the_cause_first(repository, cli):
    assert "required_version" in cli("check", repository(requires("< 1")).path, code=1).out
    lock = {"main.tf": echo(), ".terraform.lock.hcl": "provider {"}
    assert "lock" in cli("check", repository(lock).path, code=1).out
    broken = {"main.tf": "variable {", ".well-known/takosumi.json": "{}"}
    assert (
        cli("check", repository(broken).path, "--json", code=1).json.diagnostics[0].path
        == "main.tf"
    )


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
