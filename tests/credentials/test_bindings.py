"""The postgresql provider, against a PostgreSQL that asks for a password."""

import json

import pytest

from tests.support.api import binding, unique
from tests.support.repository import DICE, block, output, variable

REQUIRED = block("terraform", block("required_providers", pg='{ source = "hashicorp/postgresql" }'))


def role(**arguments):
    return block('resource "postgresql_role" "app"', provider="pg", **arguments)


def connect(api, postgres, password, **hints):
    config = {"host": "127.0.0.1", "port": postgres.port, "sslmode": "disable"}
    return api.connect(
        {"PGUSER": "boss", "PGPASSWORD": password},
        provider="hashicorp/postgresql",
        scopeHints={"providerConfig": config} | hints,
    )


def pg(connection, alias=None):
    return binding(connection, "pg", alias, "postgresql")


@pytest.mark.slow
def test_a_connection_gives_the_password_the_address_and_defaults(api, repository, postgres):
    name = unique()
    code = repository(
        {
            "main.tf": REQUIRED
            + block('provider "pg"', sslmode='"require"')
            + "".join(map(variable, ["name", "committed", "given"]))
            + role(name="var.name")
            + output("all", "[var.committed, var.given]"),
            "terraform.tfvars": 'committed = "by the repository"',
        }
    )
    defaults = {"name": name, "committed": "x", "given": "x", "undeclared": "x"}
    connection = connect(api, postgres, postgres.password, moduleInputDefaults=defaults)

    run = api.install(code, providerBindings=[pg(connection)], variables={"given": "by me"})
    capsule = api.capsule(api.apply(run).capsuleId)

    assert (name,) in postgres.query("SELECT rolname FROM pg_roles")
    assert api.outputs(capsule) == {"all": ["by the repository", "by me"]}
    (resolution,) = run.providerResolutions
    assert (resolution.connectionId, resolution.evidence.kind) == (connection.id, "environment")

    wrong = connect(api, postgres, "not-the-password", moduleInputDefaults=defaults)
    failed = api.apply(api.install(code, name="wrong", providerBindings=[pg(wrong)]), "failed")
    assert "password authentication failed" in api.request("GET", f"/runs/{failed.id}/logs").text
    api.state(capsule.id)
    assert postgres.password not in "".join(api.seen)


def test_a_binding_must_name_one_provider_configuration_exactly(api, server, repository):
    code = repository(REQUIRED + block('provider "pg"') + block('provider "pg"', alias='"east"'))
    one, other = api.connect({"PGPASSWORD": "one-1"}), api.connect({"PGPASSWORD": "two-2"})
    for_aws = api.connect({"TOKEN": "three"}, provider="hashicorp/aws")
    for_git = api.connect({"GIT_HTTPS_TOKEN": "four"}, kind="source_git_https_token")
    foreign = server.api().connect({"PGPASSWORD": "five"})
    cases = [
        ([binding(one, "postgresql")], "The module has: pg ("),
        ([binding(one, "pg", provider="random")], "The module has"),
        ([pg(one), pg(one, "west")], "pg.east"),
        ([pg(one), pg(other, "east")], "only through the environment"),
        ([pg(for_aws)], "is for registry.opentofu.org/hashicorp/aws"),
        ([pg(for_git)], "is for Git"),
        ([pg(foreign)], "in this Workspace"),
    ]
    for bindings, cause in cases:
        assert cause in api.refusal_to_install(code, providerBindings=bindings), bindings

    run = api.install(code, providerBindings=[pg(one, "east")])
    assert "pg has no Connection, but can read that of another" in api.log(run)


def test_an_argument_that_the_provider_lacks_is_traced_to_the_connection(api, repository):
    connection = api.connect({"TOKEN": "one-1"}, scopeHints={"providerConfig": {"prot": 1}})

    refusal = api.refusal_to_install(
        repository(DICE), providerBindings=[binding(connection, "random")]
    )

    assert '"prot". Check the providerConfig' in refusal


def test_secret_variables_reach_plan_and_apply_and_an_ephemeral_one_is_never_stored(
    api, repository, postgres
):
    name, login = unique(), "marker-${not}-a-template"
    address = {"host": '"127.0.0.1"', "port": postgres.port, "sslmode": '"disable"'}
    code = repository(
        REQUIRED
        + variable("admin", ephemeral="true")
        + variable("login", type="object({ password = string })")
        + block('provider "pg"', username='"boss"', password="var.admin", **address)
        + role(name=f'"{name}"', login="true", password="var.login.password")
        + output("unmarked", '"is ${var.login.password}"')
    )
    held = api.connect({"ADMIN": postgres.password, "LOGIN": json.dumps({"password": login})})
    references = {n: {"connectionId": held.id, "key": n.upper()} for n in ("admin", "login")}

    capsule = api.deploy(code, secretVariables=references)

    assert postgres.query(f"SELECT rolcanlogin FROM pg_roles WHERE rolname = '{name}'") == [(True,)]
    assert api.get(f"/capsules/{capsule.id}/outputs").output.withheld == {"unmarked": "sensitive"}
    assert login not in "".join(api.seen)
    assert api.state(capsule.id).outputs.unmarked.value == f"is {login}"
    assert postgres.password not in "".join(api.seen)
    references["admin"]["key"] = "ADMINN"
    refusal = api.refusal_to_install(code, name="typo", secretVariables=references)
    assert "It holds: ADMIN, LOGIN" in refusal
