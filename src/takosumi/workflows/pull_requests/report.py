"""What the forge is told. Its readers may be anyone, so values and errors are opt-in."""

from collections.abc import Iterator
from dataclasses import dataclass

from takosumi.base.database import Session
from takosumi.integrations.forges.common import State
from takosumi.ledger.dependencies.pins import KNOWN_AFTER_APPLY
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.schemas.pull_requests import (
    HOLDS,
    OUTCOMES,
    MergedCapsule,
    PlannedCapsule,
    PullRequest,
    Status,
)
from takosumi.schemas.runs import ChangeCounts, Run
from takosumi.workflows.pull_requests import details as in_detail
from takosumi.workflows.pull_requests import merged, views
from takosumi.workflows.services import Services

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
    is_settled: bool  # merged, and nothing more will be applied for it


def code_span(text: str) -> str:
    """Others' text on one line, where no markup, mention or command works."""
    shown = "".join(char if char.isprintable() else " " for char in text).replace("`", "'")
    return f"`{shown[:200].strip() or '?'}{'…' if len(shown) > 200 else ''}`"


def _counts(runs: list[Run]) -> str:
    return ChangeCounts.total(run.changes for run in runs if run.changes).in_words() or "Changes"


def _headline(pull: PullRequest) -> str:
    runs = [plan.run for plan in pull.plans]
    capsules = f"{len(runs)} Capsule{'s' * (len(runs) != 1)}"
    if pull.applies:
        done = sum(item.outcome in merged.SETTLED for item in pull.applies)
        failed = sum(item.outcome == "failed" for item in pull.applies)
        tally = f"{done} of {len(pull.applies)} Capsule{'s' * (len(pull.applies) != 1)} up to date"
        return f"Merged: {tally}" + f", {failed} failed" * bool(failed)
    if pull.status == "failed" and pull.conflicts:
        return "It conflicts with the base branch"
    if pull.status == "failed" and (failed := sum(map(views.has_failed, runs))):
        return f"Failed or denied: {failed} of {capsules}"
    if pull.status == "failed" and pull.scan_errors:
        return "A module is not valid"
    if pull.status != "planned":
        return {
            "waiting": "Waiting for a Workspace admin's go-ahead",
            "planning": "Planning",
            "failed": "The commit could not be prepared",
            "cancelled": "Cancelled",
            "skipped": "No Capsule follows the base branch",
            "closed": "Merged" if pull.merge_commit else "Closed",
        }[pull.status]
    if later := sum(run.status == "failed" for run in runs):
        return f"{capsules}: {_counts(runs)}; {later} known only after apply"
    if any(run.has_changes for run in runs):
        return f"{capsules}: {_counts(runs)}"
    return f"{capsules}: no changes" if runs else "No Capsule's files are touched"


def _result(run: Run) -> str:
    if run.in_progress and run.preview and not run.cancel_requested_at:
        counts = run.preview.changes.in_words() or "no changes"
        return f"Planning. **Preview, without refreshing:** {counts}. The plan may differ"
    if run.in_progress:
        return "Cancelled" if run.cancel_requested_at else "Planning"
    if run.error_code == KNOWN_AFTER_APPLY:
        return "It can be planned only after its producer is applied, for it reads a new Output"
    if run.summary is None:
        return "Cancelled" if run.status == "cancelled" else "The plan failed"
    counts = _counts([run]) if run.has_changes else "No changes"
    if review := run.review:
        is_approved = review.given >= review.required
        counts += (
            ". Approved" if is_approved else f". Approvals: {review.given} of {review.required}"
        )
    return f"Denied by policy. {counts}" if run.status == "failed" else counts


def _remarks(plan: PlannedCapsule, most: int, *, details: bool) -> Iterator[str]:
    run = plan.run
    if run.preview and run.preview.differences:
        yield "- **Refreshing changed the plan**, so it differs from its preview"
    elif run.preview and not run.in_progress:
        yield "- Refreshing changed nothing: the plan is the same as its preview"
    if plan.on_planned_outputs:
        yield "- Planned on its producers' planned Outputs"
    for name in plan.unknown_inputs[:most]:
        yield f"- **The Output {code_span(name)} is known only after apply**, so more may change"
    losses = [r for r in run.plan_resources or [] if {"delete", "forget"} & set(r.actions)]
    for item in losses[:most]:
        verb = "Destroys" if "delete" in item.actions else "Forgets"
        yield f"- **{'Replaces' if 'create' in item.actions else verb}** {code_span(item.address)}"
    if losses[most:]:
        yield f"- Destructive changes not listed here: {len(losses[most:])}"
    findings = sorted(run.policy_findings or [], key=lambda item: item.effect)
    for finding in findings[:most]:
        text = "it could not be evaluated" if finding.error else code_span(finding.message)
        if finding.check and not (details or finding.error):
            text = "see the Run"  # it may quote a value
        addresses = finding.addresses or ([finding.place] if finding.place else [])
        rest = len(addresses[3:]) + (finding.more or 0)
        places = ", ".join(
            [*map(code_span, addresses[:3]), *([f"and {rest} more"] if rest else [])]
        )
        line = f"- **{_EFFECTS[finding.effect]}** {code_span(finding.rule)}: {text}"
        yield f"{line} ({places})" if places else line
    if findings[most:]:
        yield f"- Policy findings not listed here: {len(findings[most:])}"


def _section(site: str, plan: PlannedCapsule, most: int, folded: str, *, details: bool) -> str:
    run = plan.run
    title = f"#### {code_span(plan.name)} in {code_span(run.environment or '')}"
    result = f"{_result(run)}. [Open the Run]({site}/runs/{run.id})"
    remarks = "\n".join(_remarks(plan, most, details=details))
    return "\n\n".join(filter(None, [title, result, remarks, folded]))


def _apply_line(site: str, item: MergedCapsule) -> str:
    line = (
        f"- {code_span(item.name)} in {code_span(item.environment)}: **{OUTCOMES[item.outcome]}**"
    )
    if (run := item.run) is None:
        return f"{line}. [Open the Capsule]({site}/capsules/{item.capsule_id})"
    if item.outcome == "applied" and run.changes and run.changes.kinds:
        line += f", {run.changes.in_words(done=True)}"
    if item.outcome == "needs_approval" and run.earlier_review and run.earlier_review.differences:
        what = [*run.earlier_review.inputs, *["its changes"] * bool(run.earlier_review.changes)]
        line += f". It differs from the approved plan in {', '.join(what)}"
    return f"{line}. [Open the Run]({site}/runs/{run.id})"


def _listed(title: str, names: list[str]) -> list[str]:
    lines = [f"- {code_span(name)}" for name in names[:20]] + ["- and more"] * bool(names[20:])
    return [title, "\n".join(lines)] if names else []


def _head(pull: PullRequest, url: str, *, details: bool) -> list[str]:
    commit = f"`{(pull.head_commit or '')[:10]}`"
    if pull.queue_commit:
        commit += f", queued as `{pull.queue_commit[:10]}`"
    elif pull.is_behind and pull.base_commit and not pull.conflicts:
        commit += f", merged with the base branch at `{pull.base_commit[:10]}`"
    head = [f"### Takosumi: {_headline(pull)}", f"For commit {commit}. [Open in Takosumi]({url})"]
    if pull.status == "waiting":
        head.append(f"{HOLDS[pull.hold or '']} Nothing from this commit runs until the go-ahead.")
    head += _listed(
        "Nothing is planned until the conflicts in these files are resolved:", pull.conflicts
    )
    head += _listed("These have errors:", [*{item.place or "": 1 for item in pull.scan_errors}])
    if details and pull.scan_errors:
        head.append(in_detail.folded("Errors", in_detail.errors_of(pull.scan_errors), 5000))
    if pull.plans and pull.status != "closed":
        head.append("These plans can never be applied. To plan again, comment `takosumi plan`.")
    return head


def comment(
    site: str, pull: PullRequest, url: str, lines: dict[str, tuple[str, list[str]]] | None = None
) -> str:
    """`lines` has each Run's details, if they are asked for."""
    details = lines is not None
    head = _head(pull, url, details=details)
    # If some must go, those that failed or destroy something stay.
    plans = sorted(pull.plans, key=lambda plan: not _is_alarming(plan.run))
    applies = sorted(pull.applies, key=lambda item: item.outcome in merged.SETTLED)

    def text(shown: int, most: int, room: int = 0) -> str:
        parts = [*head, "\n".join(_apply_line(site, item) for item in applies[:shown])]
        parts += ["#### Planned before the merge"] * bool(applies)
        for plan in plans[:shown]:
            folded = in_detail.folded(*lines[plan.run.id], room) if lines else ""
            parts.append(_section(site, plan, most, folded, details=details))
        rest = max(len(plans[shown:]), len(applies[shown:]))
        return "\n\n".join(filter(None, [*parts, f"Capsules not listed here: {rest}" * bool(rest)]))

    shown, most, room = max(len(plans), len(applies)), 50, LARGEST_COMMENT if lines else 0
    while len((body := text(shown, most, room)).encode()) > LARGEST_COMMENT and shown:
        if room:
            room = room * 3 // 4
        else:
            shown, most = (shown, most // 2) if most else (shown * 3 // 4, 0)
    return body


def _is_alarming(run: Run) -> bool:
    kinds = run.changes.kinds if run.changes else {}
    return run.status == "failed" or not kinds.keys().isdisjoint({"destroy", "replace", "forget"})


def _state(pull: PullRequest) -> State | None:
    outcomes = {item.outcome for item in pull.applies}
    if not outcomes:
        return _STATES.get(pull.status)
    if "failed" in outcomes:
        return "failure"
    return "success" if outcomes <= merged.SETTLED else "running"


def build_report(db: Session, s: Services, row: PullRequestRow, *, details: bool) -> Report:
    pull, url = views.view(db, row, whole=True), f"{s.public_url}/pull-requests/{row.id}"
    lines = {p.run.id: in_detail.lines_of(db, s, p.run) for p in pull.plans} if details else None
    is_worth = pull.status != "closed" and bool(pull.plans or pull.status in ("waiting", "failed"))
    body, state = comment(s.public_url, pull, url, lines), _state(pull)
    is_settled = bool(pull.applies) and state == "success"
    return Report(state, _headline(pull), body, is_worth or bool(pull.applies), url, is_settled)
