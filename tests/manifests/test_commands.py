"""Manifests at the command line."""

import json

import pytest

from tests.support.cli import on_terminal
from tests.support.manifests import ENDPOINT, NOTES, PATH, asks, document, notes
from tests.support.repository import echo, module

BUILD = {"commands": [{"argv": ["touch", "built"]}], "outputs": ["built"]}


@pytest.mark.slow
def test_a_person_answers_the_manifests_questions_and_a_script_must_accept_its_changes(
    api, env, cli, repository
):
    repo = repository(notes(sourceBuild=BUILD))
    with on_terminal(env, "install", repo.url, "--name", "notes", "--no-apply") as terminal:
        terminal.expect("sign-in at /auth/callback")
        terminal.expect("a build step: touch built")
        for question, answer in [
            ("HTTPS address", "http://notes.example.test"),
            ("(?s)must be an https URL.*HTTPS address", ENDPOINT),
            ("Run this build", "y"),
            (r"(?s)Shown on every page.*Title \(title\)", "Ours"),
            (r"Send mail\?", "y"),
            ("Mail host", "mail.example.test"),
            ("Mail login", "typed-unseen"),
        ]:
            terminal.expect(question)
            if question == "Mail login":
                terminal.waitnoecho()
            terminal.sendline(answer)
    assert "typed-unseen" not in terminal.before
    (capsule,) = api.get(f"{api.home}/capsules").capsules
    config = api.config(capsule)
    assert (config.endpoint, config.sourceBuild) == (ENDPOINT, BUILD)
    assert config.variableMapping.title == "Ours" and "mail_login" in config.secretVariables

    # Neither --var nor --manifest accept approves other commands.
    other = BUILD | {"commands": [{"argv": ["touch", "built", "more"]}]}
    repo.commit(notes(sourceBuild=other))
    refused = cli("plan", "notes", "--var", "title=New", code=1)
    assert "touch built more" in refused.err and "--manifest accept" in refused.err
    assert "--approve-build" in cli("plan", "notes", "--manifest", "accept", code=2).err
    assert api.config(capsule).id == config.id
    moved = ("--endpoint", "https://wiki.example.test")
    run = cli("plan", "notes", "--manifest", "accept", "--approve-build", *moved, "--json").json.run
    assert run.oidcClient.redirectUri == "https://wiki.example.test/auth/callback"
    assert run.oidcClient.clientId == config.oidcClient.clientId
    assert api.config(capsule).sourceBuild == other

    # Without the manifest its grants go, and the secret that it made stays secret.
    given = [f"--var={name}=x" for name in ("service", "issuer", "client_id")]
    cli("configure", "notes", "--manifest", "ignore", *given)
    plain = api.config(capsule)
    assert not {"oidcClient", "interfaceBlueprints", "sourceBuild", "manifest"} & plain.keys()
    assert plain.variableMapping.seed == "[REDACTED]"


def test_an_author_checks_a_working_tree_before_committing(cli, repository, tmp_path):
    repo = repository(notes() | {".gitignore": "ignored.tf", "examples/main.tf": "broken {"})
    (repo.path / "ignored.tf").write_text("broken {")
    passed = cli("check", repo.path)
    assert "asks for sign-in at /auth/callback" in passed.out and "is valid" in passed.err
    assert 'the variable "seed" is not sensitive' in passed.out
    assert "without it" in cli("check", repo.path, bubblewrap=tmp_path / "no-bwrap").err

    mistaken = NOTES | {"inputs": [*NOTES["inputs"], asks("replica")]}
    (repo.path / PATH).write_text(json.dumps(document({".": mistaken, "gone": {"inputs": []}})))
    found = cli("check", repo.path, "--json", code=1).json.diagnostics
    assert [item.address for item in found if item.severity == "error"] == [
        "$.install.modules.gone",
        '$.install.modules["."].inputs[5].name',
    ]
    assert "examples/main.tf:1" in cli("check", repo.path / "examples", code=1).out

    # A folder need not be a repository yet.
    (folder := tmp_path / "plain").mkdir()
    assert "no OpenTofu module" in cli("check", folder, code=1).out
    (folder / "main.tf").write_text(echo() + module("far", "git::https://git.example.test/x.git"))
    assert "takosumi vendor" in cli("check", folder, code=1).out


@pytest.mark.parametrize(
    ("more", "default", "chosen"),
    [
        (["versions.tf", "infra/main.tf"], None, "infra"),
        (["versions.tf", "opentofu/vpc.tf", "infra/outputs.tf"], "b", "infra"),
        (["takos.tf", "infra/main.tf"], "b", "."),
        (["versions.tf"], "b", "b"),
        (["versions.tf"], None, "."),
    ],
)
def test_check_and_an_install_take_the_same_module(api, cli, repository, more, default, chosen):
    files = dict.fromkeys(["a/main.tf", "b/main.tf", *more], "")
    install = {"modules": {"a": {"inputs": []}, "b": {"inputs": []}}}
    install |= {"defaultModule": default} if default else {}
    manifest = {"apiVersion": "takosumi.com/v2.1", "kind": "Repository", "install": install}
    code = repository(files | {".well-known/takosumi.json": json.dumps(manifest)})

    checked = cli("check", code.path, "--json").json

    assert checked.defaultModule == checked.modules[0].path == chosen
    assert api.try_install(code).installModulePath == chosen
    assert bool(checked.diagnostics) == (default not in (None, chosen))


def test_check_warns_of_a_delivery_without_a_target(cli, repository):
    requires = [{"kind": "http.endpoint", "deliver": {"variables": {}}}]
    install = {"modules": {".": {"inputs": [], "requires": requires}}}
    manifest = {"apiVersion": "takosumi.com/v1", "kind": "Repository", "install": install}
    code = repository({"main.tf": "", ".well-known/takosumi.json": json.dumps(manifest)})

    assert "deliver.variables names no target" in cli("check", code.path).out
