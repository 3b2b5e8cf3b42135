import pytest

from takosumi.ledger.tables.documents import PolicyFacts
from takosumi.ledger.workspaces.policy import violations
from takosumi.schemas.policy import Policy
from tests.support.repository import DICE, echo, shell, thing

AWS = "registry.opentofu.org/hashicorp/aws"


@pytest.mark.parametrize(
    ("rule", "passes", "fails"),
    [
        (
            {"allowedProviders": ["hashicorp/aws"]},
            {"providers": [AWS]},
            {"providers": [AWS + "cc"]},
        ),
        (
            {"allowedResourceTypes": ["a"]},
            {"resource_types": ["a"]},
            {"resource_types": ["a", "b"]},
        ),
        ({"allowedDataSourceTypes": []}, {"resource_types": ["a"]}, {"data_source_types": ["a"]}),
        ({"allowedProvisionerTypes": []}, {}, {"provisioner_types": ["file"]}),
        (
            {"providerLockfile": {"requireDigest": True}},
            {"providers": [AWS]},
            {"unlocked_providers": [AWS]},
        ),
        ({"providerInstallation": {"requireMirror": True}}, {}, {"uses_registry": True}),
        (
            {"providerCredentials": {"requiredProviders": ["hashicorp/aws"]}},
            {"unbound_providers": ["a/b/c"]},
            {"unbound_providers": [AWS]},
        ),
        (
            {"providerCredentials": {"allowedConnectionIds": ["a"]}},
            {"connection_ids": ["a"]},
            {"connection_ids": ["b"]},
        ),
        (
            {"providerCredentials": {"forbiddenConnectionIds": ["b"]}},
            {"connection_ids": ["a"]},
            {"connection_ids": ["b"]},
        ),
        ({"providerCredentials": {"forbiddenConnectionIds": ["*"]}}, {}, {"connection_ids": ["b"]}),
        ({"quota": {"resources": 0}}, {}, {"grows_to": 1}),
    ],
)
def test_each_rule_denies_only_what_it_names(rule, passes, fails):
    policy = Policy.model_validate(rule)

    assert violations(policy, PolicyFacts(**passes)) == []
    assert len(violations(policy, PolicyFacts(**fails))) == 1
    assert violations(Policy(), PolicyFacts(**fails)) == []


@pytest.mark.slow
def test_policy_is_checked_at_install_at_plan_and_again_at_apply(api, repository):
    api.refused(400, "PATCH", api.home, {"policy": {"allowedProvidres": []}})
    api.set_policy(allowedProvisionerTypes=[], quota={"capsules": 1, "resources": 1})
    assert "local-exec" in api.refusal_to_install(repository(echo("1", shell("true"))))
    code = repository(echo())
    capsule = api.deploy(code)
    assert "allows 1 Capsules" in api.refusal_to_install(code, name="second")

    code.commit({"more.tf": thing("second")})
    denied = api.plan(capsule)
    assert (denied.status, denied.policyStatus, denied.errorCode) == (
        "failed",
        "deny",
        "policy_denied",
    )
    assert api.refused(409, "POST", f"/runs/{denied.id}/apply").details.reason == "policy_denied"

    code.commit({"more.tf": DICE})
    api.set_policy(providerLockfile={"requireDigest": True})
    assert "checksums for registry.opentofu.org/hashicorp/random" in api.plan(capsule).error
    api.set_policy()
    run = api.plan(capsule, sync=False)
    api.set_policy(allowedResourceTypes=[])
    assert "random_integer" in api.refused(409, "POST", f"/runs/{run.id}/apply").message

    api.apply(api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run))
