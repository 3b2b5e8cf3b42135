"""The operator-control tools. Each calls the use case that the API calls."""

from typing import Annotated, Any

from fastapi.concurrency import run_in_threadpool
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

from takosumi.base.errors import Invalid
from takosumi.base.paging import Window
from takosumi.ledger import capsules, workspaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import install_plans
from takosumi.ledger.runs import views
from takosumi.schemas import codec
from takosumi.schemas.capsules import DestroyRequest, PlanRequest
from takosumi.schemas.common import Id
from takosumi.schemas.installs import InstallRequest
from takosumi.schemas.runs import ApplyRequest, ApproveRequest, Run
from takosumi.schemas.sources import SyncRequest
from takosumi.secrecy.credentials import find_credential
from takosumi.web import bodies
from takosumi.web.api.installs import reconcile
from takosumi.web.long_poll import wait_for
from takosumi.web.routing import Call
from takosumi.workflows.capsules import install
from takosumi.workflows.plans import saved_plan
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.updates import sync

_READS = ToolAnnotations(read_only_hint=True)
_PLANS = ToolAnnotations(read_only_hint=False, destructive_hint=False)
_APPLIES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True)
_WAIT = "wait=20"

Workspace = Annotated[Id | None, Field(description="Not needed if the token reaches only one.")]
Digest = Annotated[Id, Field(description="The Run's planDigest, as it was reviewed.")]


def _result(value: Any) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=codec.dumps(value).decode())])


def _exact(model: BaseModel) -> Any:
    """As the API would read it: checked, and with decimals in place of floats."""
    document = codec.loads(codec.dumps(model))
    bodies.check(document)
    return document


def _workspace(call: Call, named: str | None) -> str:
    if found := named or call.caller.workspace_id:
        return found
    mine = call.read(workspaces.list_workspaces, Window()).workspaces
    if len(mine) != 1:
        choices = ", ".join(f"{item.id} ({item.handle})" for item in mine) or "none"
        raise Invalid(f"Give a workspaceId. This token reaches: {choices}.")
    return mine[0].id


def add_tools(server: MCPServer, s: Services) -> None:
    def call_of(context: Context) -> Call:
        caller: Caller = context.request_context.request.state.caller  # type: ignore[union-attr]
        return Call(s, caller, "")

    @server.tool(annotations=_PLANS)
    def takosumi_install_plan_create(
        context: Context, request: InstallRequest, idempotencyKey: Id, workspaceId: Workspace = None
    ) -> CallToolResult:
        """Start installing a Git repository. It ends in a plan, and applies nothing."""
        call = call_of(context)
        exact = InstallRequest.model_validate(_exact(request))
        if place := find_credential({"variables": exact.variables}, by_name=True):
            raise Invalid(f"{place} looks like a secret. Use options.secretVariables.")
        made, _ = call.write(
            install.create, s, _workspace(call, workspaceId), idempotencyKey, exact
        )
        return _result(made)

    @server.tool(annotations=_READS)
    def takosumi_install_plan_get(context: Context, installPlanId: Id) -> CallToolResult:
        """Read an install plan without advancing it."""
        call = call_of(context)
        return _result(
            install.envelope(call.read(install_plans.load, Action.READ, "install", installPlanId))
        )

    @server.tool(annotations=_PLANS)
    async def takosumi_install_plan_reconcile(
        context: Context, installPlanId: Id
    ) -> CallToolResult:
        """Advance an install plan by one step. Repeat while nextAction is reconcile."""
        call = call_of(context)
        return _result(
            install.envelope(await reconcile(call, "install", installPlanId, install.STEPS, _WAIT))
        )

    @server.tool(annotations=_READS)
    def takosumi_capsules_list(
        context: Context, workspaceId: Workspace = None, cursor: str | None = None
    ) -> CallToolResult:
        """List a Workspace's Capsules."""
        call = call_of(context)
        home, window = _workspace(call, workspaceId), Window(cursor=cursor)
        return _result(call.read(capsules.list_capsules, home, window, include_destroyed=False))

    async def ended(call: Call, run_id: str) -> Run:
        def look() -> Run:
            return call.read(views.get, run_id)

        first = await run_in_threadpool(look)
        return await wait_for(
            s.database.pubsub,
            first.workspace_id,
            _WAIT,
            first,
            look,
            lambda run: not run.in_progress,
        )

    @server.tool(annotations=_PLANS)
    async def takosumi_capsule_plan(context: Context, capsuleId: Id) -> CallToolResult:
        """Fetch the newest commit of the ref that a Capsule follows, and plan it."""
        call = call_of(context)
        source_id = (await run_in_threadpool(call.read, capsules.get, capsuleId)).source_id
        fetch = SyncRequest(intent="manual_plan", capsule_id=capsuleId)
        started = await run_in_threadpool(call.write, sync.request_sync, s, source_id, fetch)
        if (fetched := await ended(call, started.id)).status != "succeeded":
            raise ToolError(fetched.error or "The repository is still being fetched. Try again.")
        run = await run_in_threadpool(call.write, plan.request_plan, s, capsuleId, PlanRequest())
        return _result({"run": run})

    @server.tool(annotations=_PLANS)
    def takosumi_capsule_destroy_plan(context: Context, capsuleId: Id) -> CallToolResult:
        """Plan the destruction of a Capsule's resources. Nothing is destroyed yet."""
        call = call_of(context)
        return _result({"run": call.write(plan.request_destroy, s, capsuleId, DestroyRequest())})

    @server.tool(annotations=_READS)
    async def takosumi_run_get(context: Context, runId: Id) -> CallToolResult:
        """Read a Run and its masked diff, waiting a while if it is still at work."""
        call = call_of(context)
        run = await ended(call, runId)
        if not run.has_diff or run.applied_by:
            return _result({"run": run})
        diff = await run_in_threadpool(saved_plan.read_diff, s, call.caller, runId)
        return _result({"run": run, "plan": diff.plan})

    @server.tool(annotations=_APPLIES)
    def takosumi_run_approve(context: Context, runId: Id, planDigest: Digest) -> CallToolResult:
        """Approve a plan that destroys or replaces something. Only if the person has agreed."""
        call = call_of(context)
        approval = ApproveRequest(plan_digest=planDigest, reason="Through MCP")
        return _result({"run": views.brief(call.write(applies.approve, call.s, runId, approval))})

    @server.tool(annotations=_APPLIES)
    def takosumi_run_apply(context: Context, runId: Id, planDigest: Digest) -> CallToolResult:
        """Apply a reviewed plan. Only if the person has agreed."""
        call = call_of(context)
        return _result(
            call.write(applies.request_apply, s, runId, ApplyRequest(plan_digest=planDigest))
        )
