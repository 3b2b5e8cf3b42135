import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from takosumi.schemas import codec
from tests.support.api import parse
from tests.support.interfaces import Declared, literal, spec
from tests.support.oauth import static_client
from tests.support.repository import echo, output, shell, thing, variable

PATH, PUBLIC = "/mcp/operator-control/v1", "https://127.0.0.1:1"


class Refused(Exception):
    pass


@asynccontextmanager
async def tools(server, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as http,
        Client(streamable_http_client(server.url + PATH, http_client=http)) as client,
    ):

        async def call(name, **arguments):
            result = await client.call_tool(f"takosumi_{name}", arguments)
            if result.is_error:
                raise Refused(result.content[0].text)
            call.texts.append(result.content[0].text)
            return parse(result.content[0].text)

        call.texts = []
        call.names = {tool.name for tool in (await client.list_tools()).tools}
        yield call


async def finished(call, run_id):
    while (found := await call("run_get", runId=run_id)).run.status in ("queued", "running"):
        pass
    return found


async def every_page(call, name, **arguments):
    found = [await call(name, **arguments)]
    while "nextCursor" in found[-1]:
        assert f"takosumi_{name}" in found[-1].more
        found.append(await call(name, **arguments, cursor=found[-1].nextCursor))
    return found


async def configure(call, capsule, key="k", **patch):
    guarded = {"capsuleId": capsule.id, "authorityGuard": capsule.authorityGuard}
    return await call("capsule_configure", **guarded, variablePatch=patch, idempotencyKey=key)


async def install_to_destroy(server, api, code):
    request = api.install_body(code, variables={"n": 0.1})
    async with tools(server, api.token) as call:
        assert len(call.names) == 13
        with pytest.raises(Refused, match="secretVariables"):
            await call(
                "install_plan_create",
                request=request | {"variables": {"password": "x"}},
                idempotencyKey="a",
            )
        with pytest.raises(Refused, match=r"^invalid_request: request.pw: is not a known field$"):
            await call("install_plan_create", request=request | {"pw": "x"}, idempotencyKey="a")
        step = await call("install_plan_create", request=request, idempotencyKey="b")
        while step.nextAction == "reconcile":
            step = await call("install_plan_reconcile", installPlanId=step.installPlan.id)
        assert await call("install_plan_get", installPlanId=step.installPlan.id) == step
        found = await finished(call, step.installPlan.planRunId)
        assert [item.address for item in found.plan.resources] == ["terraform_data.it"]
        with pytest.raises(Refused, match="plan_digest_mismatch"):
            await call("run_apply", runId=found.run.id, planDigest="sha256:0")
        await call("run_apply", runId=found.run.id, planDigest=found.run.planDigest)
        assert (await finished(call, found.run.id)).run.status == "succeeded"
        (capsule,) = (await call("capsules_list")).capsules
        assert api.outputs(capsule) == {"it": Decimal("0.1")}

        commit = code.commit()
        assert (await call("capsule_plan", capsuleId=capsule.id)).run.resolvedCommit == commit
        run = (
            await finished(call, (await call("capsule_destroy_plan", capsuleId=capsule.id)).run.id)
        ).run
        reviewed = {"runId": run.id, "planDigest": run.planDigest}
        with pytest.raises(Refused, match="approval_required"):
            await call("run_apply", **reviewed)
        assert (await call("run_approve", **reviewed)).run.status == "succeeded"
        return capsule


async def only_looks(server, token, capsule):
    async with tools(server, token) as call:
        assert [item.id for item in (await call("capsules_list")).capsules] == [capsule.id]
        with pytest.raises(Refused, match="insufficient_scope"):
            await call("capsule_destroy_plan", capsuleId=capsule.id)
        with pytest.raises(Refused, match="insufficient_scope"):
            await configure(call, capsule, set={"n": 2})
        assert (await call("capsule_outputs", capsuleId=capsule.id)).outputs


async def stays_an_app(server, token, request):
    async with tools(server, token) as call:
        for wish, why in (({}, "Only an operator"), ({"initialStateId": "simp_0"}, "app's token")):
            with pytest.raises(Refused, match=why):
                await call("install_plan_create", request=request | wish, idempotencyKey="c")


@pytest.mark.slow
def test_the_sdks_client_goes_from_install_to_apply(new_server, repository):
    server = new_server(mcp=True, public_url=PUBLIC).start()
    api = server.api()
    code = repository(variable("n", type="number") + echo("var.n"))

    capsule = asyncio.run(install_to_destroy(server, api, code))

    person = server.sign_up(session=True, email=api.email)
    app = static_client(server).api(person, workspace_id=api.workspace.id)
    writer = static_client(server).api(person, "capsules:write", workspace_id=api.workspace.id)
    tokens = []
    for audience in (PUBLIC + PATH, f"{PUBLIC}/other"):
        offered = Declared.new(api, spec(literal(audience)))
        offered.bind(api.workspace.ownerUserId, delivery="oauth2")
        offered.vouch()
        tokens.append(app.post(f"{offered.route}/token", {"permission": "mcp.invoke"}).access_token)
        if audience.endswith(PATH):
            writes = writer.post(f"{offered.route}/token", {"permission": "mcp.invoke"})
    asyncio.run(stays_an_app(server, writes.access_token, api.install_body(repository(""), "new")))
    asyncio.run(only_looks(server, tokens[0], capsule))
    for wrong in (tokens[1], person.token, app.token, "none"):
        headers = {"Authorization": f"Bearer {wrong}"}
        assert api.http.post(server.url + PATH, json={}, headers=headers).status_code == 401


async def meets_the_rules(server, api, run):
    reviewed = {"runId": run.id, "planDigest": run.planDigest}
    ada, bob = (server.member(api, "admin") for _ in range(2))
    async with tools(server, api.token) as mine, tools(server, ada.token) as hers:
        with pytest.raises(Refused, match="approver_is_requester"):
            await mine("run_approve", **reviewed)
        for _twice in range(2):
            assert (await hers("run_approve", **reviewed)).run.status == "waiting_approval"
        with pytest.raises(Refused, match="approval_required"):
            await hers("run_apply", **reviewed)
        bob.post(f"/runs/{run.id}/approve")

        api.set_policy(
            rules=[{"name": "never", "effect": "deny", "when": "true", "message": "No."}]
        )
        with pytest.raises(Refused, match="policy_"):
            await mine("run_apply", **reviewed)
        denied = api.wait((await mine("capsule_plan", capsuleId=run.capsuleId)).run)
        for tool in ("run_approve", "run_apply"):
            with pytest.raises(Refused, match="policy_denied"):
                await hers(tool, runId=denied.id, planDigest=denied.planDigest)


@pytest.mark.slow
def test_approval_rules_and_policy_rules_hold_at_this_door_too(new_server, repository):
    server = new_server(mcp=True).start()
    api = server.api()
    api.set_policy(approvalRules=[{"alwaysRequire": True, "approvals": 2, "notByRequester": True}])
    run = api.install(repository(echo()))

    asyncio.run(meets_the_rules(server, api, run))

    assert api.state_versions(run.capsuleId) == []


SECRET = "correct-horse-battery-staple"


async def mends_a_failure(server, api, capsule):
    async with tools(server, api.token) as call, tools(server, server.api().token) as stranger:
        found = await call("capsule_get", capsuleId=capsule.id)
        assert (found.variables, found.secretVariables) == ([{"name": "n", "value": 0}], ["pin"])
        for secret in ({"pin": "x"}, {"unset": "x"}, {"n": {"password": "x"}}):
            with pytest.raises(Refused, match="no tool takes one"):
                await configure(call, found.capsule, set=secret)

        run = (await configure(call, found.capsule, set={"n": 1})).run
        assert (await configure(call, found.capsule, set={"n": 1})).run.id == run.id
        with pytest.raises(Refused, match=r"authority_guard_stale.*takosumi_capsule_get"):
            await configure(call, found.capsule, "other", set={"n": 2})
        reviewed = {"runId": run.id, "planDigest": (await finished(call, run.id)).run.planDigest}
        with pytest.raises(Refused, match="takosumi_run_approve"):
            await call("run_apply", **reviewed)
        await call("run_approve", **reviewed)
        await call("run_apply", **reviewed)
        assert "takosumi_run_logs" in (await finished(call, run.id)).next

        pages = await every_page(call, "run_logs", runId=run.id)
        assert len(pages) > 2 and "exit status 1" in pages[0].error
        lines = [line for page in reversed(pages) for line in page.lines]
        log = "".join(("" if "continued" in line else "\n") + line.message for line in lines)
        assert "[REDACTED]" in log
        assert log == "\n" + api.log(run) and any("continued" in line for line in lines)

        pages = await every_page(call, "capsule_outputs", capsuleId=capsule.id)
        assert [item.name for item in pages[0].withheld] == ["pin"]
        large = "".join(item.json for page in pages for item in page.outputs)
        assert parse(large) == {"name": "large", "value": api.outputs(capsule).large}
        assert SECRET not in "".join(call.texts) and max(map(len, call.texts)) < 27_000

        for name in ("capsule_get", "capsule_outputs"):
            with pytest.raises(Refused, match=r"^(not_found|forbidden)"):
                await stranger(name, capsuleId=capsule.id)
        with pytest.raises(Refused, match=r"^(not_found|forbidden)"):
            await stranger("run_logs", runId=run.id)
        with pytest.raises(Refused, match=r"^(not_found|forbidden)"):
            await configure(stranger, found.capsule, set={"pin": "x"})
        with pytest.raises(Refused, match="not a cursor"):
            await call("run_logs", runId=run.id, cursor="-1")


@pytest.mark.slow
def test_an_assistant_changes_a_variable_reads_why_it_failed_and_sees_no_secret(
    new_server, repository
):
    server = new_server(mcp=True).start()
    api = server.api()
    script = shell("seq 600; echo ${nonsensitive(var.pin)}; printf '%07000d\\n' 0; exit ${var.n}")
    code = variable("n", type="number") + variable("pin", sensitive="true")
    code += variable("unset", sensitive="true", default="null")
    code += thing("it", "1", script, triggers_replace="var.n")
    code += output("pin", "var.pin", sensitive="true")
    code += output("large", 'join(" é ", [for n in range(1000) : "line ${n} of a long Output"])')
    capsule = api.deploy(repository(code), variables={"n": 0, "pin": SECRET})

    asyncio.run(mends_a_failure(server, api, capsule))


async def reads_a_large_plan(server, api, run):
    async with tools(server, api.token) as call:
        first, *others = await every_page(call, "run_get", runId=run.id)
        sizes = list(map(len, call.texts))
        assert max(sizes) < 25_000 and next(iter(first)) == "summary"
        assert "600 to create, 1 to destroy" in first.summary
        assert first.destructive == [{"action": "delete", "address": "terraform_data.zebra"}]
        assert first.plan.resources[0].action == "delete"
        assert first.remaining["plan.resources"] == 601 - len(first.plan.resources)
        changes = [item for page in (first, *others) for item in page.plan.resources]
        assert changes == api.diff(run).resources

        await call("run_approve", runId=run.id, planDigest=run.planDigest)
        await call("run_apply", runId=run.id, planDigest=run.planDigest)
        assert max(map(len, call.texts[-2:])) < 5_000
        with pytest.raises(Refused, match="answer_changed"):
            await call("run_get", runId=run.id, cursor=first.nextCursor)


@pytest.mark.slow
def test_a_plan_of_600_resources_comes_in_pages_with_what_it_destroys_first(new_server, repository):
    server = new_server(mcp=True).start()
    api, code = server.api(), repository(thing("zebra"))
    capsule = api.deploy(code)
    code.commit({"main.tf": thing("many", '"item ${count.index}"', count=600)})

    asyncio.run(reads_a_large_plan(server, api, api.plan(capsule)))


def test_it_is_off_unless_enabled(api):
    assert api.http.post(api.url + PATH, json={}).status_code == 404
    assert api.get("/capabilities").features.mcp is False


@pytest.mark.slow
def test_a_variable_keeps_every_digit(new_server, repository):
    api, long = new_server(mcp=True).start().api(), Decimal("0.12345678901234567890123")
    capsule = api.deploy(repository(variable("n") + echo("var.n")), variables={"n": 1})
    arguments = {"capsuleId": capsule.id, "authorityGuard": capsule.authorityGuard}
    arguments |= {"variablePatch": {"set": {"n": long}}, "idempotencyKey": "k"}
    params = {"name": "takosumi_capsule_configure", "arguments": arguments}
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
    answer = httpx2.post(
        api.url + PATH,
        content=codec.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
        headers=headers | {"Accept": "application/json, text/event-stream"},
        trust_env=False,
        timeout=120,
    )
    api.apply(api.wait(parse(parse(answer.text).result.content[0].text).run))
    assert api.outputs(capsule) == {"it": long}
