"""What the forge is told. Its readers may be anyone, so it holds no value and no error's text."""

from collections.abc import Iterator
from dataclasses import dataclass

from takosumi.base.database import Session
from takosumi.integrations.forges.common import State
from takosumi.ledger.runs import views as run_views
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.pull_requests import HOLDS, PlannedCapsule, PullRequest, Status
from takosumi.schemas.runs import ChangeCounts, Run
from takosumi.workflows.pull_requests import views

# GitHub takes 65,536 characters, and GitLab a million. A MySQL TEXT column takes 65,535 bytes.
LARGEST_COMMENT = 60_000
_STATES: dict[Status, State] = {
    "waiting": "waiting",
    "planning": "running",
    "planned": "success",
    "failed": "failure",
    "cancelled": "cancelled",
}
_EFFECTS = {"deny": "Denied by", "require_approval": "Needs approval by", "warn": "Warning from"}


@dataclass(frozen=True)
class Report:
    state: State | None  # None if the commit is to get no status
    headline: str
    comment: str
    is_worth_a_comment: bool  # one that is there already is always kept true
    url: str


def code_span(text: str) -> str:
    """Others' text on one line, where no markup, mention or command works."""
    shown = "".join(char if char.isprintable() else " " for char in text).replace("`", "'")
    return f"`{shown[:200].strip() or '?'}{'…' if len(shown) > 200 else ''}`"


def _counts(runs: list[Run]) -> str:
    return ChangeCounts.total(run.changes for run in runs if run.changes).in_words() or "Changes"


def _headline(pull: PullRequest) -> str:
    runs = [plan.run for plan in pull.plans]
    capsules = f"{len(runs)} Capsule{'s' * (len(runs) != 1)}"
    if pull.status == "failed" and not pull.error:
        return f"Failed or denied: {sum(run.status == 'failed' for run in runs)} of {capsules}"
    if pull.status != "planned":
        return {
            "waiting": "Waiting for a Workspace admin's go-ahead",
            "planning": "Planning",
            "failed": "The commit could not be prepared",
            "cancelled": "Cancelled",
            "skipped": "No Capsule follows the base branch",
            "closed": "Closed",
        }[pull.status]
    if any(run.has_changes for run in runs):
        return f"{capsules}: {_counts(runs)}"
    return f"{capsules}: no changes" if runs else "No Capsule's files are touched"


def _result(run: Run) -> str:
    if run.in_progress:
        return "Cancelled" if run.cancel_requested_at else "Planning"
    if run.summary is None:
        return "Cancelled" if run.status == "cancelled" else "The plan failed"
    counts = _counts([run]) if run.has_changes else "No changes"
    return f"Denied by policy. {counts}" if run.status == "failed" else counts


def _details(run: Run, most: int) -> Iterator[str]:
    losses = [r for r in run.plan_resources or [] if {"delete", "forget"} & set(r.actions)]
    for item in losses[:most]:
        verb = "Destroys" if "delete" in item.actions else "Forgets"
        yield f"- **{'Replaces' if 'create' in item.actions else verb}** {code_span(item.address)}"
    if losses[most:]:
        yield f"- Destructive changes not listed here: {len(losses[most:])}"
    findings = sorted(run.policy_findings or [], key=lambda item: item.effect)
    for finding in findings[:most]:
        text = "it could not be evaluated" if finding.error else code_span(finding.message)
        addresses = finding.addresses or []
        rest = len(addresses[3:]) + (finding.more or 0)
        places = ", ".join(
            [*map(code_span, addresses[:3]), *([f"and {rest} more"] if rest else [])]
        )
        line = f"- **{_EFFECTS[finding.effect]}** {code_span(finding.rule)}: {text}"
        yield f"{line} ({places})" if places else line
    if findings[most:]:
        yield f"- Policy findings not listed here: {len(findings[most:])}"


def _section(site: str, plan: PlannedCapsule, most: int) -> str:
    run = plan.run
    title = f"#### {code_span(plan.name)} in {code_span(run.environment or '')}"
    result = f"{_result(run)}. [Open the Run]({site}/runs/{run.id})"
    return "\n\n".join(filter(None, [title, result, "\n".join(_details(run, most))]))


def comment(site: str, pull: PullRequest, url: str) -> str:
    head = [
        f"### Takosumi: {_headline(pull)}",
        f"For commit `{(pull.head_commit or '')[:10]}`. [Open in Takosumi]({url})",
    ]
    if pull.status == "waiting":
        head.append(f"{HOLDS[pull.hold or '']} Nothing from this commit runs until the go-ahead.")
    if pull.is_behind and pull.plans:
        head.append("The base branch has newer commits. These plans may seem to undo them.")
    if pull.plans:
        head.append("These plans can never be applied. After the merge, plan again.")

    def text(shown: int, most: int) -> str:
        # If some must go, those that failed or destroy something stay.
        plans = sorted(pull.plans, key=lambda plan: not _is_alarming(plan.run))
        rest = [f"Capsules not listed here: {len(plans[shown:])}"] if plans[shown:] else []
        return "\n\n".join([*head, *(_section(site, plan, most) for plan in plans[:shown]), *rest])

    shown, most = len(pull.plans), 50
    while len((body := text(shown, most)).encode()) > LARGEST_COMMENT and shown:
        shown, most = (shown, most // 2) if most else (shown * 3 // 4, 0)
    return body


def _is_alarming(run: Run) -> bool:
    kinds = run.changes.kinds if run.changes else {}
    return run.status == "failed" or not kinds.keys().isdisjoint({"destroy", "replace", "forget"})


def build_report(db: Session, site: str, row: PullRequestRow) -> Report:
    pull, url = views.view(db, row), f"{site}/pull-requests/{row.id}"
    for plan in pull.plans:
        plan.run = run_views.view(db, db.get(RunRow, plan.run.id))
    # Derived once more, so that a Run that has just ended counts the same in every line.
    if row.stage == "started":
        pull.status = views.status_of_runs([plan.run for plan in pull.plans], pull.error)
    is_worth = pull.status != "closed" and bool(pull.plans or pull.status in ("waiting", "failed"))
    return Report(
        _STATES.get(pull.status), _headline(pull), comment(site, pull, url), is_worth, url
    )
