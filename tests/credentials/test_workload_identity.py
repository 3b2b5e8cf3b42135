"""Runs that sign in with a token of our issuer. `test_aws.py` has the real AWS provider."""

import json
import re
import signal
import zipfile
from datetime import timedelta
from pathlib import Path

import jwt
import pytest
import sqlalchemy as sa

from takosumi.base.errors import SetupError
from takosumi.base.ids import now
from takosumi.ledger.connections import catalog
from takosumi.ledger.tables.oidc import SigningKeyRow
from tests.configuration.test_builds_and_actions import ALLOWED, action
from tests.dashboard.steps import signed_in
from tests.support.api import Api, binding
from tests.support.in_process import run_here
from tests.support.leaks import leaks_in, stored
from tests.support.oauth import static_client, verified
from tests.support.programs import eventually
from tests.support.repository import DICE, block, echo, shell, thing
from tests.support.server import clean_env

AUDIENCE = "urn:acme"
ACME = f"""
id = "acme"
display_name = "Acme"
[auth_modes]
workload_identity = ["ACME_ROLE"]
[pre_run.workload_identity]
type = "oidc_token"
audience = "{AUDIENCE}"
env = {{ ACME_TOKEN_FILE = "${{token_file}}" }}
"""
ROLE = "arn:aws:iam::1:role/a"


def keyless(recipe):
    return {"credentialRecipe": {"id": recipe, "authMode": "workload_identity"}}


@pytest.fixture
def with_recipes(new_server, tmp_path):
    def start(*texts, **settings):
        (folder := tmp_path / "recipes").mkdir()
        for number, text in enumerate(texts):
            (folder / f"{number}.toml").write_text(text)
        return new_server(recipes_dir=folder, **settings).start()

    return start


@pytest.mark.slow
def test_each_phase_gets_a_token_of_its_own_that_opens_nothing_here(
    with_recipes, repository, tmp_path, capsys
):
    server = with_recipes(ACME)
    api = server.sign_up(operator=True, session=True).new_workspace()
    connection = api.connect({"ACME_ROLE": "deploy"}, **keyless("acme"))
    path, seen, kept = (
        f"/takosumi/tokens/{connection.id}",
        server.world / "a.zip",
        server.world / "b",
    )

    def at_plan():
        return zipfile.ZipFile(seen).read(connection.id).decode()

    peek = block(
        'data "archive_file" "peek"', type='"zip"', source_file=f'"{path}"', output_path=f'"{seen}"'
    )

    def warn(message):
        return block(
            'check "c"', block("assert", condition='path.root == ""', error_message=message)
        )

    copy = shell(f"cp $ACME_TOKEN_FILE {kept}; cat $ACME_TOKEN_FILE; ! touch $ACME_TOKEN_FILE")
    code = repository(peek + thing("copy", '"a"', copy))
    run = api.install(
        code,
        providerBindings=[binding(connection, "archive")],
        capsule={"environment": "prod:phase:apply:* é"},
    )
    planning = at_plan()
    capsule = api.capsule(api.apply(run).capsuleId)
    applying = kept.read_text()

    subject = (
        f"workspace:{api.workspace.id}:project:default:capsule:app"
        ":environment:prod%3Aphase%3Aapply%3A%2A%20%C3%A9:phase:"
    )
    for phase, token in ("plan", planning), ("apply", applying):
        claims = verified(server, token, AUDIENCE)
        assert (claims.sub, claims.phase, claims.run_id) == (subject + phase, phase, run.id)
        assert claims.run_type == phase
        assert (claims.workspace_id, claims.capsule_id) == (api.workspace.id, capsule.id)
        assert claims.environment == capsule.environment and claims.exp - claims.iat == 3630
    assert "[REDACTED]" in api.log(run)
    places = stored(server) | {"answers": "".join([*api.seen, api.log(run)]).encode()}
    assert not leaks_in(places, [token.rpartition(".")[2] for token in (planning, applying)])

    api.wait(api.post(f"/capsules/{capsule.id}/drift-check").run)
    claims = verified(server, at_plan(), AUDIENCE)
    assert (claims.sub, claims.run_type) == (subject + "plan", "drift_check")
    api.wait(api.post(f"/capsules/{capsule.id}/destroy-plan").run)
    assert verified(server, at_plan(), AUDIENCE).run_type == "destroy_plan"

    # It is no credential here, and no app's ID token.
    client, bearer = static_client(server), Api(server.url, applying)
    for route in (
        "/workspaces",
        f"/capsules/{capsule.id}",
        f"/interfaces?workspaceId={api.workspace.id}",
    ):
        bearer.refused(401, "GET", route)
    bearer.refused(401, "POST", "/interfaces/if_0/token", {"permission": "mcp.invoke"})
    assert client.user_info(applying).status_code == 401
    assert client.introspect(applying, resource=AUDIENCE) == {"active": False}
    assert client.authorize(api, scope="openid", id_token_hint=applying).status_code == 400
    with pytest.raises(jwt.InvalidAudienceError):
        verified(server, applying, client.id)
    assert server.command("admin", "client", "add", AUDIENCE).returncode == 1

    # What the other side must trust is shown at each door.
    shown = api.get(f"/capsules/{capsule.id}/workload-identity").workloadIdentity
    assert shown == {
        "issuer": server.url,
        "planSubject": subject + "plan",
        "applySubject": subject + "apply",
        "audiences": [AUDIENCE],
    }
    env = clean_env(tmp_path, deploy_control_url=api.url, deploy_control_token=api.token)
    assert (
        shown.applySubject in run_here(env, capsys, "connection", "identity", "app").expect(0).out
    )
    assert shown.planSubject in signed_in(server, api).get(f"/capsules/{capsule.id}/settings").text

    for leak in echo(f'file("{path}")'), warn(f'file("{path}")'):
        code.commit({"leak.tf": leak})
        assert api.plan(capsule).errorCode == "workload_token_in_plan"

    # A key outlasts its day of grace while a token of it may be in use.
    assert server.command("admin", "rotate-signing-key").returncode == 0
    with server.database.write() as db:
        retired = sa.update(SigningKeyRow).where(SigningKeyRow.retired_at.is_not(None))
        db.execute(retired.values(retired_at=now() - timedelta(days=2)))
    assert server.command("admin", "rotate-signing-key").returncode == 0
    assert verified(server, applying, AUDIENCE)
    assert server.command("admin", "rotate-signing-key", "--withdraw").returncode == 0
    with pytest.raises(KeyError):
        verified(server, applying, AUDIENCE)


@pytest.mark.slow
def test_a_long_apply_and_its_actions_get_new_tokens_even_while_the_server_is_down(
    with_recipes, repository
):
    server = with_recipes(ACME)
    api, world = server.api(), server.world
    api.set_policy(lifecycleActions=ALLOWED | {"allowProviderCredentials": True})

    def outlast(name):
        old, new = world / f"{name}-old", world / f"{name}-new"
        wait = f"while cmp -s $ACME_TOKEN_FILE {old}; do sleep 0.1; done"
        begin = f"cp $ACME_TOKEN_FILE {old}; touch {world}/{name}-waits"
        return f"{begin}; {wait}; cp $ACME_TOKEN_FILE {new}; cat {new}"

    def make_next_token_due():
        token = min((server.job(run) / "tokens/waiting").iterdir())
        token.rename(token.with_name(f"0.{token.name.partition('.')[2]}"))

    run = api.install(
        repository(DICE + thing("slow", '"a"', shell(outlast("apply")))),
        providerBindings=[binding(api.connect({"ACME_ROLE": "r"}, **keyless("acme")), "random")],
        lifecycleActions=[
            action("with", "post_apply", outlast("action"), useProviderCredentials=True),
            action("without", "post_apply", "test ! -e /takosumi/tokens"),
        ],
    )
    api.start_apply(run)
    eventually((world / "apply-waits").exists)
    server.stop(signal.SIGKILL)
    make_next_token_due()
    eventually((world / "apply-new").exists)
    server.start()
    eventually((world / "action-waits").exists)
    make_next_token_due()

    assert api.wait(run).status == "succeeded"
    early = {"verify_nbf": False, "verify_iat": False}
    for name in "apply", "action":
        old, new = (
            verified(server, (world / f"{name}-{age}").read_text(), AUDIENCE, **early)
            for age in ("old", "new")
        )
        assert old.exp < new.exp and old.sub == new.sub
    assert "eyJ" not in api.log(run)


@pytest.mark.slow
def test_the_google_and_azure_recipes_give_what_their_providers_read(with_recipes, repository):
    """Their providers would call the clouds, so the recipes are opened to other ones."""
    stock = Path(catalog.__file__).with_name("recipes")
    texts = ((stock / f"{name}.toml").read_text() for name in ("google", "azurerm"))
    server = with_recipes(*(re.sub(r"(?m)^providers = .*", "", text) for text in texts))
    api, pool = server.api(), 'projects/1/"${run_id}/providers/p'
    google = {
        "GOOGLE_WORKLOAD_IDENTITY_PROVIDER": pool,
        "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT": "writer@p.test",
        "GOOGLE_PLAN_SERVICE_ACCOUNT": "reader@p.test",
    }
    azure = {"ARM_CLIENT_ID": "writer", "ARM_TENANT_ID": "t", "ARM_SUBSCRIPTION_ID": "s"}
    bound = [
        binding(api.connect(google, **keyless("google")), "random"),
        binding(api.connect(azure | {"ARM_PLAN_CLIENT_ID": "r"}, **keyless("azurerm")), "time"),
    ]
    look = shell(f"env > {server.world}/env; cp /takosumi/tokens/* {server.world}")
    code = repository(DICE + block('resource "time_static" "t"') + thing("look", '"a"', look))

    api.deploy(code, providerBindings=bound)

    env = dict(re.findall(r"(?m)^((?:ARM|GOOGLE)_\w+)=(.*)", (server.world / "env").read_text()))
    files = [f"/takosumi/tokens/{item['connectionId']}" for item in bound]
    assert json.loads(env.pop("GOOGLE_CREDENTIALS")) == {
        "type": "external_account",
        "audience": f"//iam.googleapis.com/{pool}",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": {"file": files[0]},
    }
    assert env == azure | {
        "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT": "writer@p.test",
        "ARM_USE_MSI": "false",
        "ARM_USE_OIDC": "true",
        "ARM_OIDC_TOKEN_FILE_PATH": files[1],
    }
    tokens = [(server.world / Path(file).name).read_text() for file in files]
    assert verified(server, tokens[0], "urn:takosumi:google")
    read_once = verified(server, tokens[1], "api://AzureADTokenExchange")
    assert read_once.exp - read_once.iat > 6 * 3600


@pytest.mark.slow
def test_the_mode_is_used_only_when_it_is_named_and_takes_no_key(api):
    def refusal(values, **rest):
        body = {"workspaceId": api.workspace.id, "credentialRecipe": {"id": "aws"}} | rest
        return api.refused(400, "POST", "/connections", body | {"values": values}).message

    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    assert "or the mode workload_identity" in refusal({"AWS_ROLE_ARN": ROLE})
    assert "only in the mode" in refusal(keys | {"AWS_PLAN_ROLE_ARN": ROLE})
    assert "stores no key" in refusal(keys | {"AWS_ROLE_ARN": ROLE}, **keyless("aws"))
    assert "needs AWS_ROLE_ARN" in refusal({"AWS_PLAN_ROLE_ARN": ROLE}, **keyless("aws"))
    aws = next(recipe for recipe in api.get("/credential-recipes").recipes if recipe.id == "aws")
    assert aws.authModes.workload_identity.preRun.inputs == {"audience": "urn:takosumi:aws"}
    assert api.get("/capabilities").identity.workload_identity is True


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (AUDIENCE, "wiki", "audience"),
        ("${token_file}", "${ACME_OTHER}", "does not require"),
        ("${token_file}", "$", "placeholder"),
        ("ACME_TOKEN_FILE", "TF_LOG", "reserved"),
        ("pre_run.workload_identity", "pre_run.other", "not one of auth_modes"),
    ],
)
def test_a_wrong_pre_run_action_is_named_at_the_start(tmp_path, old, new, said):
    (tmp_path / "acme.toml").write_text(ACME.replace(old, new))

    with pytest.raises(SetupError, match=said):
        catalog.load_recipes(tmp_path)
