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
from takosumi.ledger.capsules import configs, install_plans
from takosumi.ledger.runs import logs, views
from takosumi.ledger.state import outputs
from takosumi.schemas import codec
from takosumi.schemas.capsules import DestroyRequest, PlanRequest
from takosumi.schemas.changes import ConfigurationRequest, Expected, VariablePatch
from takosumi.schemas.common import Id
from takosumi.schemas.installs import InstallRequest
from takosumi.schemas.runs import ApplyRequest, ApproveRequest, Run
from takosumi.schemas.sources import SyncRequest
from takosumi.secrecy.credentials import find_credential
from takosumi.web import bodies
from takosumi.web.api.installs import reconcile
from takosumi.web.long_poll import wait_for
from takosumi.web.mcp import answers, pages
from takosumi.web.routing import Call
from takosumi.workflows.capsules import configure, install
from takosumi.workflows.plans import saved_plan
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.updates import sync

_READS = ToolAnnotations(read_only_hint=True)
_PLANS = ToolAnnotations(read_only_hint=False, destructive_hint=False)
_CHANGES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True)
_WAIT = "wait=20"
_CAPSULES_A_PAGE = 20

Workspace = Annotated[Id | None, Field(description="Not needed if the token reaches only one.")]
Cursor = Annotated[str | None, Field(description="The nextCursor of the page before.")]
Guard = Annotated[Id, Field(description="The Capsule's, from takosumi_capsule_get.")]
Digest = Annotated[Id, Field(description="The Run's planDigest, as it was reviewed.")]


def _result(value: Any) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=codec.dumps(value).decode())])


def _exact(model: BaseModel) -> Any:
    """As the API would read it, and checked as there."""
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
        return _result(answers.install_plan(made))

    @server.tool(annotations=_READS)
    def takosumi_install_plan_get(context: Context, installPlanId: Id) -> CallToolResult:
        """Read an install plan without advancing it."""
        call = call_of(context)
        found = call.read(install_plans.load, Action.READ, "install", installPlanId)
        return _result(answers.install_plan(install.envelope(found)))

    @server.tool(annotations=_PLANS)
    async def takosumi_install_plan_reconcile(
        context: Context, installPlanId: Id
    ) -> CallToolResult:
        """Advance an install plan by one step. Repeat while nextAction is reconcile."""
        call = call_of(context)
        found = await reconcile(call, "install", installPlanId, install.STEPS, _WAIT)
        return _result(answers.install_plan(install.envelope(found)))

    @server.tool(annotations=_READS)
    def takosumi_capsules_list(
        context: Context, workspaceId: Workspace = None, cursor: Cursor = None
    ) -> CallToolResult:
        """List a Workspace's Capsules."""
        call = call_of(context)
        home, window = _workspace(call, workspaceId), Window(_CAPSULES_A_PAGE, cursor)
        page = call.read(capsules.list_capsules, home, window, include_destroyed=False)
        return _result(answers.capsule_list(page))

    @server.tool(annotations=_READS)
    def takosumi_capsule_get(
        context: Context, capsuleId: Id, cursor: Cursor = None
    ) -> CallToolResult:
        """Read a Capsule and the variables that it was given. Secret ones are only named."""
        call = call_of(context)
        capsule = call.read(capsules.get, capsuleId)
        config = call.read(configs.get, s.vault, capsule.install_config_id)
        return _result(answers.capsule(capsule, config, cursor))

    @server.tool(annotations=_READS)
    def takosumi_capsule_outputs(
        context: Context, capsuleId: Id, cursor: Cursor = None
    ) -> CallToolResult:
        """Read the Outputs of a Capsule's last successful apply. Sensitive ones are only named."""
        found = call_of(context).read(outputs.current, s.vault, capsuleId)
        return _result(answers.outputs(found, cursor))

    @server.tool(annotations=_CHANGES)
    def takosumi_capsule_configure(
        context: Context,
        capsuleId: Id,
        variablePatch: VariablePatch,
        authorityGuard: Guard,
        idempotencyKey: Id,
    ) -> CallToolResult:
        """Set or remove variables, and plan the deployed commit with them. Never give a secret.

        Nothing is applied, but the values are saved: open plans expire, and later plans use them.
        """
        call, patch = call_of(context), VariablePatch.model_validate(_exact(variablePatch))
        if not (patch.set or patch.remove):
            raise Invalid("variablePatch: name a variable in set or in remove.")
        secret = configure.secret_names(s, call.caller, capsuleId) & patch.set.keys()
        if place := min(secret, default=None) or find_credential(patch.set, by_name=True):
            raise Invalid(
                f"variablePatch.set.{place} is or looks like a secret, and no tool takes one. "
                "Ask the person to set it on the Capsule's page."
            )
        expected = Expected(authority_guard=authorityGuard)
        request = ConfigurationRequest(variable_patch=patch, expected=expected)
        made = configure.create(s, call.caller, capsuleId, idempotencyKey, request)
        return _result(answers.started(call.read(views.get, made.plan_run_id)))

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
            cause = answers.message(fetched.error or f"The fetch is {fetched.status}.")
            raise ToolError(f"Nothing was planned. {cause} takosumi_capsule_plan tries again.")
        run = await run_in_threadpool(call.write, plan.request_plan, s, capsuleId, PlanRequest())
        return _result(answers.started(run))

    @server.tool(annotations=_PLANS)
    def takosumi_capsule_destroy_plan(context: Context, capsuleId: Id) -> CallToolResult:
        """Plan the destruction of a Capsule's resources. Nothing is destroyed yet."""
        call = call_of(context)
        run = call.write(plan.request_destroy, s, capsuleId, DestroyRequest())
        return _result(answers.started(run))

    @server.tool(annotations=_READS)
    async def takosumi_run_get(
        context: Context, runId: Id, cursor: Cursor = None
    ) -> CallToolResult:
        """Read a Run and its masked diff, waiting a while if it is still at work.

        A long plan comes in pages, with its summary and what it destroys first.
        """
        call = call_of(context)
        run = await ended(call, runId)

        def answer() -> CallToolResult:
            is_shown = run.has_diff and not run.applied_by
            diff = saved_plan.read_diff(s, call.caller, runId).plan if is_shown else None
            return _result(answers.run(run, diff, cursor))

        return await run_in_threadpool(answer)

    @server.tool(annotations=_READS)
    def takosumi_run_logs(context: Context, runId: Id, cursor: Cursor = None) -> CallToolResult:
        """Read the end of a Run's masked log, where a failure shows. The cursor leads backwards."""
        call, (end, sent) = call_of(context), pages.log_end(cursor)
        run = call.read(views.get, runId)  # first, so that one which has ended has all its lines
        lines, first = call.read(logs.read_before, s.vault, runId, end)
        return _result(answers.log(run, lines, first, sent))

    @server.tool(annotations=_CHANGES)
    def takosumi_run_approve(context: Context, runId: Id, planDigest: Digest) -> CallToolResult:
        """Approve a plan that is waiting_approval. Only if the person has agreed."""
        call = call_of(context)
        approval = ApproveRequest(plan_digest=planDigest, reason="Through MCP")
        approved = call.write(applies.approve, s, runId, approval)
        return _result(answers.started(call.read(views.of_row, approved)))

    @server.tool(annotations=_CHANGES)
    def takosumi_run_apply(context: Context, runId: Id, planDigest: Digest) -> CallToolResult:
        """Apply a reviewed plan. Only if the person has agreed."""
        call = call_of(context)
        made = call.write(applies.request_apply, s, runId, ApplyRequest(plan_digest=planDigest))
        return _result(answers.started(made.run) | {"capsule": made.capsule})
