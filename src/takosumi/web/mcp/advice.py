"""Messages are written for the API and the terminal. An assistant is told which tool helps."""

import re

from takosumi.schemas.runs import Run

_INSTEAD = {
    r"\b([Ss]ee (?:the|its|the Run's) log)\b": r"\1 with takosumi_run_logs",
    r"`takosumi approve \S+`": "takosumi_run_approve, if the person agrees",
    r"Read it again and send": "Read it again with takosumi_capsule_get and send",
    r"(?<=The plan is out of date: )plan again": "plan again with takosumi_capsule_plan",
    r"`takosumi plan [a-z0-9][^` ]*`": "takosumi_capsule_plan",
    r"`takosumi configure --unset`": "takosumi_capsule_configure",
    r"; the CLI's --secret-var does both": "",
}


def for_an_assistant(message: str) -> str:
    for advice, instead in _INSTEAD.items():
        message = re.sub(advice, instead, message)
    if "`takosumi " in message:
        message += " No tool runs that command: ask the person to."
    return message


def next_step(run: Run) -> str:
    if run.in_progress:
        return "It is still at work. Call takosumi_run_get."
    if run.error_code == "variable_missing":
        return "Give the variable a value with takosumi_capsule_configure, unless it is a secret."
    if run.status == "failed":
        return "Read its log with takosumi_run_logs."
    if run.status in ("cancelled", "expired"):
        tool = "destroy_plan" if run.type.startswith("destroy") else "plan"
        return f"It cannot be applied. takosumi_capsule_{tool} makes a new plan."
    if run.status == "waiting_approval" and run.review and run.review.given:
        return "It needs more approvals. Each person gives theirs, as with takosumi_run_approve."
    if run.is_for_applying and not run.trial:
        approve = "takosumi_run_approve, then " * (run.status == "waiting_approval")
        return f"Show the person the plan. If they agree, call {approve}takosumi_run_apply."
    if run.type == "apply":
        return "It is applied. takosumi_capsule_outputs gives the Outputs."
    return "There is nothing more to do."
