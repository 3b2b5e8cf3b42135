"""Sweeps of the route table. A new route is swept too, unless it is listed here as an exception."""

import copy
import json
import os

import pytest
import schemathesis
from fastapi.routing import iter_route_contexts
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from takosumi.secrecy.credentials import leaves
from takosumi.web.app import create_app
from tests.api.world import OPERATIONS, World
from tests.support.api import Api, key
from tests.support.repository import Repository

EXAMPLES = int(os.environ.get("TAKOSUMI_TEST_EXAMPLES", "3"))
PUBLIC = {
    ("GET", "/.well-known/takosumi"),
    ("GET", "/openapi.json"),
    ("GET", "/capabilities"),
    ("GET", "/account/session/me"),
    ("GET", "/auth/providers"),
    ("POST", "/auth/passkeys/authenticate/options"),
    ("POST", "/auth/passkeys/authenticate/complete"),
    ("GET", "/healthz"),
    ("GET", "/livez"),
    ("GET", "/readyz"),
}
OF_THE_ACCOUNT = ("/account/", "/auth/")
OF_NO_WORKSPACE = (*OF_THE_ACCOUNT, "/admin/", "/views/", "/credential-recipes", "/policy-rules")
FOR_APPS = {
    ("POST", "/interfaces/{interfaceId}/token"),
    ("GET", "/capsules/{capsuleId}/interface-materializations"),
}
GUARDED = [
    item for item in OPERATIONS if item[:2] not in PUBLIC and not item[1].startswith("/hooks/")
]
IN_WORKSPACE = [
    o for o in GUARDED if o[1] != "/workspaces" and not o[1].startswith(OF_NO_WORKSPACE)
]


@pytest.fixture(scope="module")
def make_world(server, tmp_path_factory):
    def repository(files):
        made = Repository(tmp_path_factory.mktemp("world") / "code")
        made.commit(files)
        return made

    return lambda: World(server, repository)


@pytest.fixture(scope="module")
def world(make_world):
    return make_world()


def answers(world, api, operations):
    return {item[:2]: world.send(api, *item).status_code for item in operations}


def others_than(expected, found):
    return {route: status for route, status in found.items() if status not in expected}


def test_every_route_refuses_a_missing_or_wrong_token(server):
    routes = iter_route_contexts(create_app(None).routes)
    # Pages and the issuer are swept in tests/signin and tests/issuer.
    routes = [route for route in routes if route.path.startswith(("/api/", "/hooks/"))]
    table = [(method, route.path) for route in routes for method in route.methods - {"HEAD"}]
    guarded = [(m, path) for m, path in table if (m, path.removeprefix("/api/v1")) not in PUBLIC]
    assert len(guarded) > len(GUARDED) > 80

    for api in (Api(server.url, None), Api(server.url, "takpat_wrong")):
        found = {
            item: api.http.request(item[0], server.url + item[1]).status_code for item in guarded
        }
        assert others_than([401], found) == {}


def test_every_write_refuses_a_read_only_token_and_a_role_that_only_reads(server, world):
    writes = [
        item for item in GUARDED if item[0] != "GET" and not item[1].startswith(OF_THE_ACCOUNT)
    ]

    assert others_than([403], answers(world, world.owner.with_token(["read"]), writes)) == {}
    writes = [item for item in writes if item in IN_WORKSPACE]
    for role in ("viewer", "member"):
        assert others_than([403], answers(world, server.member(world.owner, role), writes)) == {}


def test_every_route_of_a_workspace_refuses_a_stranger_and_a_token_bound_elsewhere(server, world):
    home = world.owner.post(
        "/workspaces", {"handle": world.owner.workspace.handle + "-3"}
    ).workspace
    hidden = {o[:2]: 404 for o in IN_WORKSPACE if o[1].startswith("/connections/{connectionId}")}

    assert others_than([403], answers(world, server.api(), IN_WORKSPACE)) == hidden
    bound = world.owner.with_token(workspace_id=home.id)
    assert others_than([403], answers(world, bound, IN_WORKSPACE)) == {}


def test_the_servers_accounts_are_for_operators_only(server, world):
    routes = [item for item in GUARDED if item[1].startswith("/admin/")]

    assert set(answers(world, server.member(world.owner, "admin"), routes).values()) == {403}


def test_every_read_answers_a_viewer_but_for_raw_state_code_and_invitations(server, world):
    reads = [item for item in IN_WORKSPACE if item[0] == "GET" and item[:2] not in FOR_APPS]

    found = answers(world, server.member(world.owner, "viewer"), reads)

    assert others_than([200], found) == {
        ("GET", "/state-versions/{stateVersionId}/state"): 403,
        ("GET", "/state-versions/{stateVersionId}/files"): 403,
        ("GET", "/workspaces/{workspaceId}/invitations"): 403,
        ("GET", "/capsules/{capsuleId}/trial-base"): 403,
        ("GET", "/runs/{runId}/generated-config"): 409,  # this Run was not asked for any
    }


HOSTILE = {
    "NUL": '"a\\u0000b"',
    "lone surrogate": '"\\ud800"',
    "huge number": "1e999999",
    "long number": "9" * 5000,
    "deep nesting": "[" * 100 + "]" * 100,
}


@pytest.mark.parametrize("value", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_value_in_any_field_gets_a_400_that_names_the_field(world, value):
    for method, path, operation in GUARDED:
        body = world.bodies.get(operation["operationId"], {})
        for place, _ in leaves(body):
            changed = parent = copy.deepcopy(body)
            *above, last = (int(step) if step.isdigit() else step for step in place)
            for step in above:
                parent = parent[step]
            parent[last] = "HERE"
            content = json.dumps(changed).replace('"HERE"', value)

            error = world.owner.refused(
                400, method, path.format(**world.ids), content=content, headers=key()
            )

            assert error.details.field.startswith(".".join(place))


def test_a_tampered_cursor_gets_a_400_that_names_it(world):
    real = world.owner.get(f"{world.owner.home}/activity", limit=1).nextCursor
    paged = [
        path for _, path, o in GUARDED if "cursor" in [p["name"] for p in o.get("parameters", [])]
    ]
    assert len(paged) > 15

    for path in paged:
        query = {} if path.startswith(("/account", "/views")) else world.query
        for cursor in (real[:-2], "W10", "%00", "\0", "-1"):
            error = world.owner.refused(
                400, "GET", path.format(**world.ids), params=query | {"cursor": cursor}
            )
            assert error.details.field == "cursor"


@pytest.mark.slow
def test_generated_requests_get_no_5xx_and_no_answer_outside_the_schema(server, make_world):
    world = make_world()
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json", timeout=120)
    checks = [
        not_a_server_error,
        status_code_conformance,
        content_type_conformance,
        response_schema_conformance,
    ]
    schemathesis.serializer.alias("application/x-tar", "application/octet-stream")
    headers = {"Authorization": f"Bearer {world.owner.token}"}
    operations = [result.ok() for result in schema.get_all_operations()]
    # Reads first, while every record is there. The session is ended last.
    operations.sort(
        key=lambda o: (o.method.lower() != "get", "session" in o.path, o.method.lower() == "delete")
    )

    for operation in operations:

        @settings(
            max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        )
        @given(operation.as_strategy())
        def probe(case):
            case.path_parameters = {name: world.ids[name] for name in case.path_parameters or {}}
            for part in (case.query, case.body):
                keep_on_this_machine(part, world)
            case.call_and_validate(headers=headers | key(), checks=checks, timeout=120)

        probe()


def keep_on_this_machine(part, world):
    """Generated text must never become an address that the server calls."""
    if isinstance(part, dict):
        real = world.ids | {"url": world.bodies["create_source"]["url"], "view": "all"}
        real |= {"repositoryUrl": real["url"], "interfaceBlueprints": [], "credentialRecipe": None}
        real |= {"spec": world.bodies["create_interface"]["spec"]}
        real |= {"apiUrl": None}
        part |= {name: real[name] for name in part.keys() & real.keys()}
        for inner in part.values():
            keep_on_this_machine(inner, world)
