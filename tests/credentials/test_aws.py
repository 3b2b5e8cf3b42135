"""The AWS provider against moto, which keeps a role's account apart from the others."""

import os
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.api import binding
from tests.support.aws import moto
from tests.support.oauth import verified
from tests.support.repository import block, echo, output, shell

__all__ = ["moto"]
MODULE = (
    block('provider "aws"')
    + block('provider "aws"', alias='"east"')
    + block('resource "aws_s3_bucket" "home"', bucket='"home"')
    + block('data "aws_caller_identity" "east"', provider="aws.east")
    + output("account", "data.aws_caller_identity.east.account_id")
)


@pytest.mark.timeout(600)  # the provider is fetched on first use, and slow to start
@pytest.mark.slow
def test_two_aliases_each_sign_with_their_own_credentials(api, mirror, moto, repository):
    import boto3

    programs.add_to_mirror(mirror, "aws", "6.46.0")
    config = {
        "endpoints": {"sts": moto.url, "iam": moto.url, "s3control": moto.url},
        "s3_use_path_style": True,
        "skip_metadata_api_check": "true",
        # Without an account id, tags are read from S3 itself and not from a host named after it.
        "skip_requesting_account_id": True,
        "skip_credentials_validation": True,
        "max_retries": 1,
        "http_proxy": moto.url,  # so that a call to any other host ends here too
        "https_proxy": moto.url,
    }

    def connect(who, **more):
        keys = {"AWS_ACCESS_KEY_ID": f"id-{who}", "AWS_SECRET_ACCESS_KEY": f"marker-{who}"}
        values = keys | {"AWS_ENDPOINT_URL_S3": moto.url, "AWS_REGION": "eu-west-1"} | more
        return api.connect(values, "aws", scopeHints={"providerConfig": config})

    home, east = connect("home"), connect("east", AWS_ROLE_ARN="arn:aws:iam::222222222222:role/a")
    bindings = [binding(home, "aws"), binding(east, "aws", "east") | {"region": "us-east-2"}]

    run = api.install(repository(MODULE), providerBindings=bindings)
    capsule = api.capsule(api.apply(run).capsuleId)

    assert {item.evidence.kind for item in run.providerResolutions} == {"ephemeral_variables"}
    assert {signer for signer in moto.signers if signer[0].startswith("id-")} == {
        ("id-home", "eu-west-1", "s3"),
        ("id-east", "us-east-2", "sts"),
    }
    assert api.outputs(capsule) == {"account": "222222222222"}
    s3 = boto3.client(
        "s3", "eu-west-1", endpoint_url=moto.url, aws_access_key_id="a", aws_secret_access_key="b"
    )
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["home"]
    api.state(capsule.id)
    assert "marker-" not in "".join(api.seen)


@pytest.mark.timeout(600)
@pytest.mark.slow
@pytest.mark.parametrize("route", ["environment", "ephemeral_variables"])
def test_without_a_key_plan_and_apply_each_assume_their_own_role(
    new_server, mirror, moto, repository, route
):
    programs.add_to_mirror(mirror, "aws", "6.46.0")
    # The exchange of a token from the environment heeds only the endpoint named for STS.
    names = "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "HTTP_PROXY", "HTTPS_PROXY"
    only_moto = dict.fromkeys(names, moto.url)
    server = new_server(config={"runner_profiles": {"opentofu-default": {"env": only_moto}}})
    api = server.start().api()
    config = {
        "s3_use_path_style": True,
        "skip_metadata_api_check": "true",
        "skip_requesting_account_id": True,
        "skip_credentials_validation": True,
        "max_retries": 1,
    }

    def connect(account):
        role = f"arn:aws:iam::{account}:role"
        roles = {"AWS_ROLE_ARN": f"{role}/apply", "AWS_PLAN_ROLE_ARN": f"{role}/plan"}
        return api.connect(
            roles | {"AWS_REGION": "eu-west-1"},
            credentialRecipe={"id": "aws", "authMode": "workload_identity"},
            scopeHints={"providerConfig": config},
        )

    east_account = "333333333333" if route == "environment" else "444444444444"
    home = connect("333333333333")
    east = home if route == "environment" else connect(east_account)
    bindings = [binding(home, "aws"), binding(east, "aws", "east")]

    run = api.apply(api.install(repository(MODULE), providerBindings=bindings))

    assert {item.evidence.kind for item in run.providerResolutions} == {route}
    assert api.outputs(api.capsule(run.capsuleId)) == {"account": east_account}
    assert "aws_s3_bucket.home" in api.addresses(run.capsuleId)
    assert {item["RoleSessionName"] for item in moto.exchanges} == {run.id}
    assert {item["RoleArn"] for item in moto.exchanges} >= {
        "arn:aws:iam::333333333333:role/apply",
        "arn:aws:iam::333333333333:role/plan",
        f"arn:aws:iam::{east_account}:role/plan",
    }
    for item in moto.exchanges:
        claims = verified(server, item["WebIdentityToken"], "urn:takosumi:aws")
        assert item["RoleArn"].endswith(f"/{claims.phase}")


def test_a_credential_file_cannot_be_kept_to_one_alias(api, repository):
    keys = api.connect({"AWS_ACCESS_KEY_ID": "id-1", "AWS_SECRET_ACCESS_KEY": "marker"}, "aws")
    token = {"path": "token", "content": "marker", "envName": "AWS_WEB_IDENTITY_TOKEN_FILE"}
    identity = api.connect({"AWS_ROLE_ARN": "arn:aws:iam::1:role/a"}, "aws", files=[token])
    code = repository(block('provider "aws"') + block('provider "aws"', alias='"east"'))

    refusal = api.refusal_to_install(
        code, providerBindings=[binding(keys, "aws"), binding(identity, "aws", "east")]
    )

    assert "aws.east have different" in refusal and "only through the environment" in refusal


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_with_a_role_a_script_gets_the_role_as_the_provider_does(
    api, server, mirror, moto, repository, monkeypatch
):
    import boto3

    programs.add_to_mirror(mirror, "aws", "6.46.0")
    config = {"endpoints": {"sts": moto.url, "iam": moto.url}, "skip_metadata_api_check": "true"}
    config |= dict.fromkeys(("http_proxy", "https_proxy"), moto.url)
    values = {"AWS_ACCESS_KEY_ID": "id-base", "AWS_SECRET_ACCESS_KEY": "marker-base"}
    values |= {"AWS_REGION": "eu-west-1", "AWS_ROLE_ARN": "arn:aws:iam::222222222222:role/a"}
    role = api.connect(values, "aws", scopeHints={"providerConfig": config})
    seen = server.world / api.workspace.id
    script = shell(f"env | grep ^AWS_ > {seen}.env; cp $AWS_CONFIG_FILE {seen}.config")
    who = block('data "aws_caller_identity" "me"')
    code = repository(who + echo("data.aws_caller_identity.me.account_id", script))

    capsule = api.deploy(code, providerBindings=[binding(role, "aws")])

    # The AWS CLI is built on the same library, and is given what the script was.
    given = dict(line.split("=", 1) for line in Path(f"{seen}.env").read_text().splitlines())
    here = {"AWS_CONFIG_FILE": f"{seen}.config", "AWS_ENDPOINT_URL": moto.url}
    here |= {"AWS_SHARED_CREDENTIALS_FILE": os.devnull, "NO_PROXY": "127.0.0.1"}
    monkeypatch.setattr(os, "environ", given | here)
    account = boto3.Session().client("sts", "eu-west-1").get_caller_identity()["Account"]
    assert account == api.outputs(capsule)["it"] == "222222222222"


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_another_s3_server_needs_nothing_of_aws_itself(api, mirror, moto, repository):
    programs.add_to_mirror(mirror, "aws", "6.46.0")
    values = {"AWS_ACCESS_KEY_ID": "id-other", "AWS_SECRET_ACCESS_KEY": "marker-other"}
    values |= {"AWS_ENDPOINT_URL_S3": moto.url, "AWS_REGION": "auto"}
    config = dict.fromkeys(("http_proxy", "https_proxy"), moto.url)  # no other host is reached
    config |= {"s3_use_path_style": True, "max_retries": 1}
    keys = api.connect(values, "s3-compatible", scopeHints={"providerConfig": config})
    code = repository(block('resource "aws_s3_bucket" "it"', bucket='"elsewhere"'))

    assert api.install(code, providerBindings=[binding(keys, "aws")]).summary.add == 1
    assert not moto.signers
