"""What the tools answer: what matters most comes first, and whatever can grow is paged."""

from typing import Any

from takosumi.schemas import codec
from takosumi.schemas.capsules import Capsule, CapsulePage, InstallConfig
from takosumi.schemas.diff import DESTRUCTIVE, PlanDiff
from takosumi.schemas.installs import InstallPlanEnvelope
from takosumi.schemas.runs import LogLine, Run
from takosumi.schemas.state import Output
from takosumi.web.mcp import pages
from takosumi.web.mcp.advice import for_an_assistant, next_step

# A Run's lists that have no small bound. The others stay whole on every page.
_LONG = ("unsettledResources", "policyFindings", "lifecycleActions", "providerResolutions")
_LONGEST_MESSAGE = 4000  # as for a Run's error


def _document(model: Any) -> dict[str, Any]:
    return dict(codec.loads(codec.dumps(model)))


def _continued(page: dict[str, Any], tool: str, what: str = "This is not all") -> dict[str, Any]:
    """The advice leads, since a reader who stops early must learn that more exists."""
    if "nextCursor" not in page:
        return page
    more = f"{what}: call takosumi_{tool} again with nextCursor as its cursor."
    return {key: page[key] for key in ("summary",) if key in page} | {"more": more} | page


def message(text: str) -> str:
    rest = len(text) - _LONGEST_MESSAGE
    left_out = f" ({rest} more characters)" if rest > 0 else ""
    return for_an_assistant(text[:_LONGEST_MESSAGE] + left_out)


def _run_head(run: Run) -> dict[str, Any]:
    head = {k: v for k, v in _document(run).items() if k not in (*_LONG, "planResources")}
    return head | {"error": message(run.error)} if run.error else head


def started(run: Run) -> dict[str, Any]:
    """For a tool that changes a Run. Its lists are for `run` to give."""
    return {"next": next_step(run), "run": _run_head(run)}


def _summary(run: Run) -> str:
    summary = f"This {run.type.replace('_', ' ')} has the status {run.status}."
    if run.changes:
        summary += f" Its plan: {run.changes.in_words() or 'no changes'}."
    return summary


def run(run: Run, diff: PlanDiff | None, cursor: str | None) -> dict[str, Any]:
    head, whole = {"summary": _summary(run), "next": next_step(run)}, _document(run)
    lists: dict[str, list[Any]] = {}
    parts: dict[str, Any] = {"run": _run_head(run)}
    if diff:
        # Named apart from their attributes, so that one large resource cannot hide the next.
        lists["destructive"] = [
            {"action": item.action, "address": item.address}
            for item in diff.resources
            if item.action in DESTRUCTIVE
        ]
        parts = {"destructive": [], **parts}
        parts["plan"] = {"summary": diff.summary, "changes": diff.changes}
    lists |= {f"run.{key}": whole[key] for key in _LONG if key in whole}
    if diff:
        ordered = sorted(diff.resources, key=lambda item: item.action not in DESTRUCTIVE)
        lists |= {"plan.resources": ordered, "plan.outputs": diff.outputs, "plan.drift": diff.drift}
    elif run.plan_resources:
        lists["run.planResources"] = sorted(
            run.plan_resources, key=lambda item: not {"delete", "forget"} & {*item.actions}
        )
    return _continued(pages.paged(head | parts, lists, cursor), "run_get")


def log(run: Run, lines: list[LogLine], first: int, sent: int) -> dict[str, Any]:
    head = {"summary": _summary(run)} | ({"error": run.error} if run.error else {})
    return _continued(head | pages.log_page(lines, first, sent), "run_logs", "Earlier lines exist")


def install_plan(envelope: InstallPlanEnvelope) -> dict[str, Any]:
    plan, answer = envelope.install_plan, _document(envelope)
    if plan.diagnostic:
        answer["installPlan"]["diagnostic"]["message"] = message(plan.diagnostic.message)
    if envelope.next_action == "reconcile":
        advice = "Call takosumi_install_plan_reconcile."
    elif plan.plan_run_id:
        tool = "run_logs" if plan.diagnostic else "run_get"
        advice = f"Call takosumi_{tool} with planRunId as its runId."
    else:
        advice = "Mend the cause, then call takosumi_install_plan_create with a new idempotencyKey."
    return {"next": advice} | answer


def capsule_list(page: CapsulePage) -> dict[str, Any]:
    return _continued(_document(page), "capsules_list")


def _named(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name, "value": values[name]} for name in sorted(values)]


def capsule(capsule: Capsule, config: InstallConfig, cursor: str | None) -> dict[str, Any]:
    secret = config.secret_names
    plain = {name: value for name, value in config.variable_mapping.items() if name not in secret}
    lists: dict[str, list[Any]] = {"secretVariables": sorted(secret), "variables": _named(plain)}
    return _continued(pages.paged({"capsule": capsule}, lists, cursor), "capsule_get")


def outputs(output: Output | None, cursor: str | None) -> dict[str, Any]:
    if output is None:
        return {"summary": "It has no Outputs. They come from a successful apply.", "outputs": []}
    reasons = sorted(output.withheld_reasons.items())
    lists = {
        "withheld": [{"name": name, "why": f"It {why.message}."} for name, why in reasons],
        "outputs": _named(output.workspace_outputs),
        "publicOutputs": _named(output.public_outputs),
    }
    head = {"stateGeneration": output.state_generation}
    return _continued(pages.paged(head, lists, cursor), "capsule_outputs")
