import pytest

from tests.support.api import Json, key
from tests.support.interfaces import (
    Declared,
    address,
    declaration,
    from_output,
    grant,
    literal,
    reason,
    spec,
    surface,
)
from tests.support.repository import echo, output, shell, thing, variable

ME = {"source": "installing_principal"}


def test_a_declaration_alone_authorizes_nobody_and_a_binding_is_one_per_subject(api, join):
    me, made = api.workspace.ownerUserId, Declared.new(api)
    usable = {"workspaceId": api.workspace.id, "permission": "mcp.invoke"}
    assert made.status.phase == "Resolved" and api.get("/interfaces", **usable).interfaces == []

    binding = made.bind(me)

    assert (binding.status.phase, binding.status.observedInterfaceRevision) == ("Ready", 1)
    assert len(api.get("/interfaces", **usable).interfaces) == 1
    assert api.get("/interfaces", **usable | {"permission": "MCP.invoke"}).interfaces == []
    assert api.refused(409, "POST", f"{made.route}/bindings", grant(me)).code == "already_exists"
    join(api, "viewer").refused(403, "POST", f"{made.route}/bindings", grant("other"))
    join(api, "member").refused(403, "POST", f"{made.route}/bindings", grant("other"))
    join(api, "admin").post(f"{made.route}/bindings", grant("other"), 201)
    assert made.revoke(binding).status.phase == "Revoked"
    assert api.get("/interfaces", **usable).interfaces == []


def test_changes_need_the_current_etag_and_re_resolve_the_bindings(api):
    made = Declared.new(api, name="tools")
    made.bind("someone")
    old = made.matching()
    api.refused(412, "PATCH", made.route, {"name": "other"})

    after = made.change(spec=spec(literal(address("moved"))))

    assert (after.metadata.generation, after.status.observedGeneration) == (2, 2)
    assert after.status.provenance.endpoint == {"source": "literal", "specGeneration": 2}
    assert made.bindings[0].status.observedInterfaceRevision == after.status.resolvedRevision == 2
    api.refused(412, "DELETE", made.route, headers=old)
    api.refused(409, "POST", "/interfaces", declaration(api, spec(), name="tools"))
    assert made.retire().status.phase == "Retired" and made.bindings[0].status.phase == "Revoked"
    assert api.get("/interfaces", workspaceId=api.workspace.id).interfaces == []
    Declared.new(api, name="tools")


@pytest.mark.parametrize(
    "wrong",
    [
        {"access": {"visibility": "everyone"}},
        {"access": {"visibility": "public", "resourceUriInput": "nothing"}},
        {"document": {"apiKey": "value"}},
        {"document": {"note": "ghp_" + "a1" * 18}},
        {"document": {"ghp_" + "a1" * 18: 1}},
        {"document": "x" * 300_000},
        {"inputs": {"endpoint": literal("https://me:pw@127.0.0.1/")}},
        {
            "inputs": {
                "endpoint": {"source": "resource_output", "resourceId": "r", "outputName": "o"}
            }
        },
        {"inputs": {"endpoint": from_output("url")}},
        {"inputs": {"endpoint": from_output("url", capsuleId="c", pointer="no-slash")}},
        {"secret": True},
    ],
)
def test_a_spec_is_closed_and_holds_no_secret(api, wrong):
    error = api.refused(400, "POST", "/interfaces", declaration(api, spec(**wrong)))

    assert error.code == "invalid_argument" and "ghp_" not in error.message


def test_a_binding_holds_no_credential(api):
    route, token = f"{Declared.new(api).route}/bindings", "ghp_" + "a1" * 18
    by_reference = grant("a") | {"delivery": {"type": "secret", "credentialRef": token}}
    for wrong in (grant(token), grant("a", token), by_reference):
        assert "ghp_" not in api.refused(400, "POST", route, wrong).message


def test_empty_delivery_options_do_not_hide_a_launcher(api):
    made = Declared.new(api, surface(literal(address())))
    wanted = grant(api.workspace.ownerUserId, "ui.open")
    api.post(f"{made.route}/bindings", wanted | {"delivery": {"type": "none", "options": {}}})
    assert [item.metadata.id for item in api.get(f"{api.home}/ui-surfaces").interfaces] == [made.id]


def test_a_document_and_a_literal_may_be_null(api):
    made = Declared.new(api, spec(literal(None), document=None))
    assert made.change(name="other").status.resolvedInputs == {"endpoint": None}


def test_an_owner_is_a_workspace_or_one_of_its_capsules(api, deployed, anybody):
    resource = {"ownerRef": {"kind": "Resource", "id": "r"}}
    api.refused(400, "POST", "/interfaces", declaration(api, spec()) | resource)
    api.refused(404, "POST", "/interfaces", declaration(api, spec(), deployed[1]))
    api.refused(
        404,
        "POST",
        "/interfaces",
        declaration(api, spec(from_output("it", capsuleId=deployed[1].id))),
    )
    cookie = {"Cookie": f"takosumi_session={api.token}"}
    assert anybody.refused(401, "GET", "/interfaces", headers=cookie).code == "unauthenticated"


def test_a_reported_condition_is_shown_and_decides_nothing(api):
    made = Declared.new(api)
    api.refused(
        400, "POST", f"{made.route}/status", {"conditions": [{"type": "Ready", "status": "false"}]}
    )

    after = api.post(
        f"{made.route}/status", {"conditions": [{"type": "Healthy", "status": "false"}]}
    )

    assert [item.type for item in after.status.conditions] == ["Ready", "Healthy"]
    assert (after.status.phase, after.metadata.generation) == ("Resolved", 1)


def test_deliveries_that_cannot_be_made_stay_not_ready_and_control_tokens_mint_nothing(api):
    made, me = Declared.new(api), api.workspace.ownerUserId
    plain = Declared.new(api, spec(literal("http://127.0.0.1/")))

    assert reason(made.bind("a", delivery="workload_token")) == "UnsupportedDelivery"
    assert reason(made.bind("b", delivery="oauth2", kind="ServiceAccount")) == "UnsupportedDelivery"
    assert reason(plain.bind("c", delivery="oauth2")) == "InvalidResourceUri"
    assert reason(made.bind(me, delivery="oauth2")) == "OAuthResourceUnauthorized"
    for control in (api, api.with_token()):
        control.refused(403, "POST", f"{made.route}/token", {"permission": "mcp.invoke"})


def test_outputs_resolve_by_name_and_pointer_and_follow_apply_failure_and_destroy(api, repository):
    def module(host, more=""):
        hidden = output("hidden", '"x"', sensitive="true") + output(
            "launch_url", f'"{address("app")}"'
        )
        return echo(f'{{ "a/b" = ["{host}"] }}') + hidden + more

    code = repository(module("one"))
    run = api.install(code)
    capsule = Json(id=run.capsuleId, sourceId=run.sourceId)
    own = Declared.new(api, spec(from_output("it", pointer="/a~1b/0")), capsule)
    other = Declared.new(api, spec(from_output("launch_url", capsuleId=capsule.id)))
    own.bind("someone")
    assert reason(own.status) == "OwnerNotReady" and reason(own.bindings[0]) == "InterfaceNotReady"

    run = api.apply(run)

    assert len(api.get("/interfaces", workspaceId=api.workspace.id).interfaces) == 2
    assert (
        own.status.resolvedInputs == {"endpoint": "one"} and own.bindings[0].status.phase == "Ready"
    )
    origin = own.status.provenance.endpoint
    assert (origin.runId, origin.outputId, origin.pointer) == (run.id, run.outputId, "/a~1b/0")
    for source in (
        from_output("hidden"),
        *(from_output("it", pointer=p) for p in ("/a~1b/-", "/a~1b/0/0", "/x")),
    ):
        never = Declared.new(api, spec(source), capsule).status
        assert reason(never) == "OutputUnavailable" and "resolvedInputs" not in never

    code.commit({"main.tf": module("two")})
    api.apply(api.plan(capsule))
    assert (own.status.resolvedRevision, own.status.resolvedInputs.endpoint) == (2, "two")
    assert other.status.resolvedRevision == 1 and other.status.provenance.endpoint.runId != run.id

    code.commit({"main.tf": module("three", thing("bad", "1", shell("false")))})
    api.apply(api.plan(capsule), "failed")
    assert (own.status.phase, own.bindings[0].status.phase) == ("Unknown", "NotReady")

    api.apply(api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run))
    assert (own.status.phase, other.status.phase) == ("Retired", "NotReady")


def test_blueprints_become_interfaces_only_by_an_apply_and_a_failure_can_be_retried(
    api, repository, join
):
    def blueprint(key, **document):
        binding = {
            "key": "me",
            "subject": ME,
            "permissions": ["ui.open"],
            "delivery": {"type": "none"},
        }
        return {
            "key": key,
            "name": key,
            "spec": surface(from_output("it"), **document),
            "bindings": [binding],
        }

    def launchers(caller=api, **query):
        return [
            item.metadata.name for item in caller.get(f"{api.home}/ui-surfaces", **query).interfaces
        ]

    failures = f"{api.home}/interface-materialization-failures"
    run = api.install(
        repository(variable("n", default=1) + echo(f'"{address()}"')),
        interfaceBlueprints=[blueprint("app"), blueprint("admin")],
    )
    capsule = Json(id=run.capsuleId)
    in_the_way = Declared.new(api, capsule=capsule, name="admin")
    assert launchers() == []

    api.apply(run)

    (failure,) = api.get(failures).failures
    assert (failure.blueprintKey, failure.code, launchers()) == ("admin", "already_exists", ["app"])
    api.post(f"{failures}/{failure.intentId}/retries", status=202)
    assert api.get(failures).failures[0].attempts == 2
    in_the_way.retire()
    api.post(f"{failures}/{failure.intentId}/retries", status=202)
    assert api.get(failures).failures == [] and launchers(capsuleId=capsule.id) == ["app", "admin"]
    assert launchers(join(api, "admin")) == launchers(capsuleId="cap_other") == []

    page = api.get(f"{api.home}/ui-surfaces", limit=1)
    assert page.keys() == {"interfaces", "nextCursor"} and "InterfaceBinding" not in api.seen[-1]
    assert launchers(cursor=page.nextCursor, limit=1000) == ["admin"]

    app = Declared(api, page.interfaces[0].metadata.id)
    app.revoke(app.bindings[0])
    changed = api.configure(
        capsule, interfaceBlueprints=[blueprint("app", display={"title": "New"})]
    )
    assert launchers() == ["admin"]
    api.apply(changed)
    assert api.get(app.route).spec.document.display.title == "New" and launchers() == []
    (mine,) = blueprint("app")["bindings"]
    leaking = mine | {"delivery": {"type": "secret", "credentialRef": "ghp_" + "a1" * 18}}
    for wrong in (
        blueprint("app", password="x"),
        blueprint("app") | {"bindings": [leaking]},
        blueprint("app") | {"bindings": [mine, mine | {"key": "again"}]},
    ):
        body = api.change_body(capsule, interfaceBlueprints=[wrong])
        api.refused(400, "POST", f"/capsules/{capsule.id}/configuration-plans", body, headers=key())
