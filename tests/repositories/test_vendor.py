import json
import subprocess

import pytest

from takosumi.base.errors import Failure
from takosumi.runner.vendor import out_of_step, vendor
from tests.support import programs
from tests.support.registry import NO_WAY_OUT, Registry
from tests.support.repository import Link, echo, module, output
from tests.support.server import TAKOSUMI, clean_env


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with Registry(tmp_path) as registry:
        for name, value in (NO_WAY_OUT | {"TF_CLI_CONFIG_FILE": str(registry.config)}).items():
            monkeypatch.setenv(name, value)
        yield registry


def run_vendor(code):
    said = []
    vendor(programs.tofu(), code.path, said.append)
    return "\n".join(said)


@pytest.mark.slow
def test_a_refused_repository_is_vendored_installed_and_updated(
    api, repository, registry, tmp_path
):
    leaf = repository({"modules/a/main.tf": module("b", "../b"), "modules/b/main.tf": echo()})
    from_git = f"git::{leaf.url}//modules/a?ref=main"
    package = repository({"main.tf": module("inner", from_git) + echo('"1.0"'), ".gitignore": "*"})
    package.git("tag", "v1.0.0")
    registry.add_module("acme/net/any", "1.0.0", f"git::{package.url}?ref=v1.0.0")
    calls = "# réseau\n" + module("net", "acme/net/any", version='"~> 1.0"', count=1)
    code = repository(
        {
            "main.tf": "\ufeff" + (calls + output("net", "module.net[0].it")).replace("\n", "\r\n"),
            "more.tf.json": json.dumps({"module": {"git": {"source": from_git}}}),
        }
    )
    assert "takosumi vendor" in api.refusal_to_install(code)

    env = clean_env(tmp_path) | NO_WAY_OUT | {"TF_CLI_CONFIG_FILE": str(registry.config)}
    done = subprocess.run([*TAKOSUMI, "vendor", code.path], env=env, capture_output=True, text=True)
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    text = (code.path / "main.tf").read_bytes().decode()
    assert text.startswith("\ufeff# réseau\r\n") and text.count("\n") == text.count("\r\n")
    code.git("add", "--all")
    code.git("commit", "-qm", "Vendor")
    capsule = api.deploy(code)
    assert api.addresses(capsule.id) == {
        "module.net[0].terraform_data.it",
        "module.net[0].module.inner.module.b.terraform_data.it",
        "module.git.module.b.terraform_data.it",
    }

    run_vendor(code)
    assert code.git("status", "--porcelain") == ""

    package.commit({"main.tf": echo('"1.1"')})
    registry.add_module("acme/net/any", "1.1.0", f"git::{package.url}")
    registry.add_module("acme/net/any", "2.0.0", f"git::{leaf.url}")
    run_vendor(code)
    changed = code.git("diff", "--name-only").split()
    assert [name.rpartition("/")[2] for name in changed] == ["main.tf", "sources.json"]
    assert (code.path / changed[0]).read_text() == echo('"1.1"')


def test_a_linked_file_gets_the_path_that_its_modules_need(repository, mirror):
    call = module("m", f"git::{repository(echo()).url}")
    code = repository({"shared/m.tf": call, "envs/prod/m.tf": Link("../../shared/m.tf")})

    run_vendor(code)

    assert (code.path / "envs/prod/m.tf").is_symlink()
    assert "m in ../../vendored-modules/" in programs.by_hand(
        code.path / "envs/prod", mirror, "get"
    )


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"z.tf": module("gone", "acme/gone/any")}, "Cannot fetch acme/gone/any.*cannot be found"),
        ({"z.tf": module("p", "git::http://me:hunter2@127.0.0.1:1/x")}, "holds a credential"),
        ({"vendored-modules/mine.txt": "mine"}, "move the folder away"),
        (
            {"z.tf.json": '{"module": {"j": {"source": "URL"}}, "locals": {}, "locals": {}}'},
            "a key",
        ),
        ({"a/m.tf": Link("../main.tf"), "b/c/m.tf": Link("../../main.tf")}, "with a copy"),
    ],
)
def test_when_it_cannot_finish_nothing_has_changed(repository, registry, files, cause):
    source = f"git::{repository(echo()).url}"
    files = {name: type(text)(text.replace("URL", source)) for name, text in files.items()}
    code = repository({"main.tf": module("fine", source)} | files)

    with pytest.raises(Failure, match=cause) as refusal:
        run_vendor(code)

    assert "hunter2" not in str(refusal.value)
    assert code.git("status", "--porcelain") == ""


def test_calls_that_it_leaves_alone_are_reported(repository):
    code = repository(module("chosen", "git::${var.url}") + module("next_door", "../other"))

    said = run_vendor(code)

    assert '"chosen"' in said and "../other is outside" in said


def test_only_what_a_module_can_use_is_copied(repository):
    reads = 'locals { a = [file("${path.module}/../../shared/a.json"), '
    reads += 'fileset("${path.module}/site", "*")] }'
    used = {
        "LICENSE": "",
        "modules/a/main.tf": module("b", "../b") + reads,
        "modules/b/main.tf": "",
    }
    used |= dict.fromkeys(
        ["shared/a.json", "modules/a/site/logo.png", "modules/b/files/x", "real/c"], ""
    )
    used["modules/b/c"] = Link("../../real/c")
    rest = [
        "main.tf",
        "README.md",
        "modules/c/main.tf",
        "shared/b.json",
        "examples/x/main.tf",
        ".github/ci",
    ]
    rest += [
        f"modules/a/{name}"
        for name in ("README.md", "a.png", "tests/a.tftest.hcl", "examples/main.tf")
    ]
    code = repository(
        module("m", f"git::{repository(used | dict.fromkeys(rest, '')).url}//modules/a")
    )

    run_vendor(code)

    (copy,) = code.path.glob("vendored-modules/*/")
    assert {str(p.relative_to(copy)) for p in copy.rglob("*") if p.is_file()} == {*used}


def test_an_upgrade_is_an_edit_of_the_calls_line_and_check_tells_when_it_is_due(
    repository, registry, mirror
):
    for version in ("1.0.0", "2.0.0"):
        registry.add_module("acme/net/any", version, f"git::{repository(echo(version[0])).url}")
    call = module("a", "acme/net/any", version='"~> 1.0"')
    short = f'module "b" {{ source = "git::{repository(echo()).url}" }}\n'
    code = repository(call + short + output("it", "module.a.it"))
    main = code.path / "main.tf"

    def problems():
        return " ".join(out_of_step(code.path, print))

    assert "has no copy" in problems()
    run_vendor(code)
    assert (
        '# vendored from "acme/net/any" version "~> 1.0"\n' in main.read_text() and not problems()
    )
    code.commit()

    main.write_text(main.read_text().replace("~> 1.0", "~> 2.0"))
    assert "another source or version" in problems()
    run_vendor(code)

    assert not problems() and "??" not in code.git("status", "--porcelain")
    programs.by_hand(code.path, mirror, "init")
    assert "it = 2" in programs.by_hand(code.path, mirror, "apply", "-auto-approve")
    next(code.path.glob("vendored-modules/net-*/main.tf")).write_text("")
    main.write_text(main.read_text().partition('module "b"')[0])
    assert "has been edited" in problems() and "Nothing calls" in problems()
