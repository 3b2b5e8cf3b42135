"""A proposal against its module, the policy and the installer's answers, without a server."""

import base64
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.base.errors import Invalid
from takosumi.runner.manifest.propose import chosen_module, propose
from takosumi.runner.manifest.read import read_manifest
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.policy import Policy
from takosumi.schemas.proposals import canonical_endpoint
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.configuration.manifests.compile import (
    Target,
    compile_proposal,
    without_manifest_additions,
)
from tests.support.manifests import (
    CONSUME,
    ENDPOINT,
    LAUNCHER,
    NOTES,
    NOTES_MODULE,
    OIDC,
    asks,
    delivers,
    document,
)
from tests.support.repository import Repository, output, variable
from tests.support.snapshots import Snapshots

TARGET = Target("ws_0123456789", "notes", "https://takosumi.example.test")
WEB, _, SEED, _ = NOTES["requires"]
BUILD = {"commands": [{"argv": ["make"], "workingDirectory": "app/web"}], "outputs": ["app/dist"]}
STORED = {"connectionId": "conn_1", "key": "SEED"}


@pytest.fixture(scope="module")
def graph_of(tmp_path_factory):
    """One real scan of the subtree `app`, under any manifest."""
    repo = Repository(tmp_path_factory.mktemp("manifests") / "notes")
    more = variable("anything", default="null") + output("key", "var.seed", sensitive="true")
    repo.commit({"app/main.tf": NOTES_MODULE + more + output("token_page", '"x"')})
    scanned = Snapshots(repo).take("app").graph()

    def make(key="app", **changes):
        text = json.dumps(document({key: NOTES | changes, "elsewhere": {"inputs": []}}))
        reading = read_manifest(text.encode())
        assert reading.problems == []
        return replace(scanned, tree=scanned.tree.model_copy(update={"manifest": reading}))

    return make


def install(graph, values=None, policy=None, **own):
    values = {"title": "Ours"} | (values or {})
    proposal = proposals.acceptable(graph, Policy(repository_install_ux=policy), None)
    own = CapsuleSettings(**{"endpoint": ENDPOINT} | own)
    return compile_proposal(proposal, replace(TARGET, given=values), own, values)


def readopt(graph, previous, values):
    proposal = proposals.acceptable(graph, Policy(), None)
    target = replace(TARGET, previous=previous)
    return compile_proposal(proposal, target, *without_manifest_additions(previous, values))


def refusal(call, *arguments, **options):
    with pytest.raises(Invalid) as refused:
        call(*arguments, **options)
    return f"{refused.value.reason.removeprefix('repository_install_ux_')}: {refused.value.message}"


def offering(name):
    url = {"source": "output", "outputName": name, "outputType": "url"}
    return {"interfaces": [LAUNCHER | {"spec": LAUNCHER["spec"] | {"inputs": {"url": url}}}]}


def asking(*inputs):
    return {"inputs": list(inputs), "features": []}


@pytest.mark.parametrize(
    ("changes", "code", "place"),
    [
        (asking(asks("titel")), "variable_missing", 'inputs[0].name names the variable "titel"'),
        (asking(asks("title", type="json")), "variable_type_mismatch", "inputs[0].type"),
        (asking(asks("replicas", "capsule_name")), "variable_type_mismatch", "inputs[0].source"),
        (asking(asks("title", "module_default")), "variable_default_mismatch", "inputs[0].source"),
        (
            {"requires": [delivers("http.endpoint", {"url": "replicas"})]},
            "requirement_target_invalid",
            "requires[0].deliver.variables.url",
        ),
        (
            {"requires": [delivers("secret.generated", {"value": "nowhere"})]},
            "requirement_target_invalid",
            "requires[0].deliver.variables.value",
        ),
        (
            {"requires": [WEB | {"deliver": {"bindings": {"url": "APP_URL"}}}]},
            "runtime_host_required",
            "requires[0].deliver.bindings",
        ),
        ({"requires": [OIDC]}, "oidc_endpoint_missing", "requires[0]"),
        (
            {"requires": [WEB, OIDC | {"scopes": ["openid", "capsules:write"]}]},
            "oidc_scope_disallowed",
            "requires[1].scopes",
        ),
        (
            {"requires": [CONSUME | {"permissions": ["db.drop"]}]},
            "interface_permission_disallowed",
            "requires[0].permissions",
        ),
        (
            {"requires": [CONSUME | {"delivery": {"type": "none"}}]},
            "interface_delivery_disallowed",
            "requires[0].delivery",
        ),
        (offering("nothing"), "interface_output_missing", "interfaces[0].spec.inputs.url"),
        (offering("key"), "interface_output_sensitive", "interfaces[0].spec.inputs.url"),
        (
            {"sourceBuild": BUILD | {"outputs": ["dist"]}},
            "source_build_invalid",
            "sourceBuild.outputs[0]",
        ),
    ],
)
def test_what_the_module_or_the_policy_contradicts_is_refused_by_its_path(
    graph_of, changes, code, place
):
    said = refusal(install, graph_of(**changes))
    assert said.startswith(code) and f"$.install.modules.app.{place}" in said


def test_a_module_that_the_manifest_does_not_describe_is_an_ordinary_one(graph_of):
    assert propose(graph_of(".")) is None
    assert refusal(install, graph_of(".")).startswith("endpoint_unused")
    assert install(graph_of("."), endpoint=None) == (CapsuleSettings(), {"title": "Ours"})


def test_the_manifests_default_module_counts_only_where_the_scan_cannot_choose(graph_of):
    tree = graph_of().tree
    text = json.dumps(document({"a": {"inputs": []}, "b": {"inputs": []}}, defaultModule="b"))
    for folders, chosen in ((["a", "b"], "b"), (["a", "b", "infra"], "infra")):
        modules = dict.fromkeys(folders, tree.modules["."])
        changes = {"root": ".", "modules": modules, "manifest": read_manifest(text.encode())}
        assert chosen_module(tree.model_copy(update=changes)) == chosen


def test_an_admin_can_allow_an_interface_type_of_the_apps_own(graph_of):
    graph = graph_of(requires=[WEB, CONSUME | {"permissions": ["notes.read"]}])
    pairs = [
        {"permissions": ["ui.open"], "deliveryType": "none"},
        {"permissions": ["notes.read"], "deliveryType": "oauth2"},
    ]
    for policy in (
        {"allowedInterfaceBindingProfiles": pairs},
        {"allowedInterfacePermissions": ["ui.open", "notes.read"]},
    ):
        assert install(graph, policy=policy)[0].required_interfaces[0].permissions == ["notes.read"]
    said = refusal(install, graph, policy={"allowedInterfaceBindingProfiles": pairs[1:]})
    assert "interfaces[0].bindingRequests[0].permissions" in said


def test_an_interface_that_its_clients_would_skip_is_a_warning(graph_of):
    def warnings(**spec):
        graph = graph_of(interfaces=[LAUNCHER | {"spec": LAUNCHER["spec"] | spec}])
        return [item.message for item in propose(graph).diagnostics if "interfaces" in item.address]

    assert warnings() == warnings(type="notes.sync", document=None) == []
    assert "document.launcher must be true" in warnings(document={})[0]
    named = offering("token_page")["interfaces"][0]["spec"]["inputs"]
    assert warnings(inputs=named) == []
    own = LAUNCHER["spec"] | {
        "type": "notes.sync",
        "inputs": {"n": {"source": "literal", "value": None}},
    }
    made, _ = install(graph_of(interfaces=[LAUNCHER | {"spec": own}]))
    assert made.interface_blueprints[0].spec.inputs["n"].value is None


def test_a_policy_cannot_allow_a_scope_that_the_issuer_lacks(graph_of):
    def asks_for(scope):
        graph = graph_of(requires=[WEB, OIDC | {"scopes": ["openid", scope]}])
        return install(graph, policy={"allowedOidcScopes": ["*"]})[0].oidc_client.scopes

    assert asks_for("capsules:write") == ["openid", "capsules:write"]
    assert refusal(asks_for, "admin").startswith("oidc_scope_disallowed")


def test_an_optional_feature_needs_its_inputs_only_once_it_is_used(graph_of):
    assert "mail_host" not in install(graph_of())[1]
    assert "mail_login (Mail login)" in refusal(install, graph_of(), {"mail_host": "mail.test"})
    assert refusal(install, graph_of(), {"title": ""}).startswith("variable_value_missing")
    typed = graph_of(**asking(asks("anything", type="number")))
    assert refusal(install, typed, {"anything": "x"}).startswith("variable_value_type_mismatch")


def test_every_slot_is_filled_from_the_endpoint(graph_of):
    web = {"url": "app_url", "subdomain": "service", "routePattern": "mail_host"}
    sign_in = OIDC | {
        "deliver": {"variables": {"redirectUri": "issuer", "accountsUrl": "anything"}}
    }
    graph = graph_of(requires=[delivers("http.endpoint", web), sign_in])
    made, values = install(graph, {"app_url": "https://Wiki.example.test/"}, endpoint=None)
    assert values == {
        "title": "Ours",
        "app_url": "https://wiki.example.test",
        "service": "wiki",
        "mail_host": "wiki.example.test/*",
        "issuer": "https://wiki.example.test/auth/callback",
        "anything": TARGET.issuer_url,
    }
    assert made.oidc_client.redirect_uri == values["issuer"]


@pytest.mark.parametrize(
    "url",
    [
        "http://a.test",
        "a.test",
        "https://",
        "https://u@a.test",
        "https://a.test?x",
        "https://a.test/#x",
        "https://a.test:99999",
        "https://*.a.test",
        "https://a.test/../b",
        "https://a.test\\b",
    ],
)
def test_an_endpoint_is_a_plain_https_url(url):
    with pytest.raises(ValueError, match="must be an https URL"):
        canonical_endpoint(url)


def test_the_installer_may_bring_a_name_or_a_secret_but_not_a_pinned_value(graph_of):
    made, values = install(graph_of(), {"service": "mine"}, secret_variables={"seed": STORED})
    assert values["service"] == "mine" and "seed" not in values
    assert readopt(graph_of(), made, values) == (made, values)
    for clash in ({"client_id": "x"}, {"app_url": "https://other.test"}, {"seed": "weak"}):
        assert refusal(install, graph_of(), clash).startswith("configuration_conflict")
    theirs = made.interface_blueprints[0]
    assert install(graph_of(), interface_blueprints=[theirs])[0].interface_blueprints == [theirs]
    mine = theirs.model_copy(update={"key": "mine"})
    assert "the name" in refusal(install, graph_of(), interface_blueprints=[mine])


def test_a_build_is_counted_from_the_sources_path_and_needs_approval(graph_of):
    graph = graph_of(sourceBuild=BUILD)
    build = propose(graph).grants.source_build
    assert (build.commands[0].working_directory, build.outputs) == ("web", ["dist"])
    assert refusal(install, graph).startswith("source_build_unapproved")
    declined = install(graph, manifest_use="without_build")[0]
    assert declined.source_build is None
    proposals.require_unchanged(graph_of(), declined)

    approved = install(graph, source_build=build)
    assert readopt(graph, *approved)[0].source_build == build
    assert readopt(graph_of(), *approved)[0].source_build is None
    other = graph_of(sourceBuild=BUILD | {"outputs": ["app/other"]})
    assert refusal(readopt, other, *approved).startswith("source_build_unapproved")


def test_a_secret_that_the_user_had_set_is_kept_when_a_manifest_begins_to_generate_it(graph_of):
    plain = CapsuleSettings(endpoint=ENDPOINT)
    assert "secret.generated" in refusal(proposals.require_unchanged, graph_of(), plain)
    made, values = readopt(graph_of(), plain, {"title": "Ours", "seed": "in-use"})
    assert values["seed"] == "in-use" and "seed" in made.secret_names


SECRETS = st.builds(
    lambda size, encoding: SEED | {"bytes": size, "encoding": encoding},
    st.integers(16, 64),
    st.sampled_from(["hex", "base64url"]),
)
ENTRIES = st.fixed_dictionaries(
    {
        "requires": st.tuples(SECRETS, st.sampled_from([[], [OIDC], [OIDC, CONSUME]])).flatmap(
            lambda parts: st.permutations([WEB, parts[0], *parts[1]])
        ),
        "interfaces": st.sampled_from([[], [LAUNCHER]]),
    }
)


@settings(max_examples=60)
@given(first=ENTRIES, second=ENTRIES)
def test_readoption_gives_what_a_fresh_install_would_and_keeps_secrets(graph_of, first, second):
    def grants(entry):
        return sorted(map(json.dumps, [*entry["requires"], *entry["interfaces"]]))

    before, values = install(graph_of(**first))
    (wanted,) = (item for item in first["requires"] if item["kind"] == "secret.generated")
    seed = values["seed"]
    is_hex = wanted["encoding"] == "hex"
    raw = bytes.fromhex(seed) if is_hex else base64.urlsafe_b64decode(seed + "==")
    assert len(raw) == wanted["bytes"]
    assert readopt(graph_of(**first), before, values) == (before, values)

    graph = graph_of(**second)
    if grants(first) == grants(second):
        proposals.require_unchanged(graph, before)
    else:
        assert refusal(proposals.require_unchanged, graph, before).startswith("readoption_required")
    (after, kept), (fresh, fresh_values) = readopt(graph, before, values), install(graph)
    assert kept["seed"] == seed != fresh_values["seed"] and kept.keys() == fresh_values.keys()
    assert dict(after, oidc_client=None) == dict(fresh, oidc_client=None)
    assert bool(after.oidc_client) == bool(fresh.oidc_client)
    if before.oidc_client and after.oidc_client:
        assert after.oidc_client == before.oidc_client
