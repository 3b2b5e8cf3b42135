"""Following a Run, showing its plan, and applying it once the person has said so."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from rich.status import Status
from rich.text import Text

from takosumi.cli import terminal
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, Stop, err, out, say, text
from takosumi.client import ApiError
from takosumi.client.transport import patiently
from takosumi.diffs import listing
from takosumi.schemas import codec
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.consumed import ConsumedInterface
from takosumi.schemas.rules import Finding
from takosumi.schemas.runs import EarlierReview, LogLine, Run
from takosumi.schemas.selection import full_name
from takosumi.schemas.state import Output

LEVEL_STYLES = {"info": "", "warning": "yellow", "error": "red"}
_LOOKS_FOR_A_WORKER = 5  # one that is restarting is back by then


@contextmanager
def working(doing: str, *, announce: bool = True) -> Iterator[Status]:
    """A spinner on a terminal, and one line anywhere else."""
    if announce and not err.is_terminal:
        say(doing)
    with err.status(text(doing)) as spinner:
        yield spinner


def is_open(run: Run) -> bool:
    """A plan that is being made, or waits to be applied."""
    is_live = run.status in ("queued", "running", "waiting_approval", "succeeded")
    return run.is_for_applying and is_live


def is_pending_change(run: Run) -> bool:
    """An open plan that a Capsule's name may stand for. Never one that destroys the Capsule."""
    return is_open(run) and run.type == "plan" and (run.in_progress or bool(run.has_changes))


def _is_shown(line: LogLine) -> bool:
    if line.event == "diagnostic":
        return line.level != "error"  # errors end the command, below the rest
    quiet = ("version", "change_summary", None)
    return line.phase == "apply" and line.event not in quiet


def no_worker(pool: str) -> str:
    advice = f"Start one with TAKOSUMI_POOLS={pool}, or cancel the Run."
    return f'No worker serves the pool "{pool}". {advice}'


def wait(session: Session, run: Run, *, gives_up: bool = False) -> Run:
    """Until its phase has ended, or with `gives_up` until it is clear that it has no worker."""
    lacking = 0
    while run.in_progress and not (gives_up and lacking >= _LOOKS_FOR_A_WORKER):
        run = patiently(session.api.run)(run.id, wait=2)
        lacking = lacking + 1 if run.waiting_for_pool else 0
        if run.waiting_for_pool and lacking == 1:
            say(no_worker(run.waiting_for_pool), "yellow")
    return run


def follow(session: Session, run: Run, doing: str) -> Run:
    phase, told, has_previewed = "apply" if run.applied_by else "plan", None, False
    try:
        with working(doing, announce=run.in_progress) as spinner:
            for event in session.api.stream(run.id):
                if (pool := event.run.waiting_for_pool) and pool != told:
                    say(no_worker(pool), "yellow")
                run, told = event.run, pool
                if not (has_previewed or session.as_json) and run.preview:
                    has_previewed = True
                    show_preview(session, run)
                if run.refresh_progress:
                    spinner.update(text(doing) + text(f"  Refreshed {run.refresh_progress}", "dim"))
                for line in (line for line in event.lines or [] if line.phase == phase):
                    if _is_shown(line):
                        prefix = "Warning: " if line.level == "warning" else "  "
                        err.print(text(prefix + line.message, LEVEL_STYLES.get(line.level, "")))
                    elif line.event != "diagnostic" and not run.refresh_progress:
                        latest = line.message.partition("\n")[0][:80]
                        spinner.update(text(doing) + text(f"  {latest}", "dim"))
    except KeyboardInterrupt:
        advice = f"Follow it with `takosumi logs -f {run.id}`, or `takosumi cancel {run.id}`."
        raise Stop(f"The Run goes on. {advice}", Exit.INTERRUPTED) from None
    return run


def require_success(session: Session, run: Run) -> Run:
    if run.status in ("succeeded", "waiting_approval"):
        return run
    if session.as_json:
        terminal.print_json({"run": run})
    elif run.policy_status == "deny" and run.policy_findings:
        show_plan(session, run)
        raise Stop("Policy rules deny this plan.", reported=True)
    else:
        print_unsettled(run)
    kept = (
        f"\nWhat it made so far is kept in {run.state_version_id}." if run.state_version_id else ""
    )
    cause = run.error or f"Run {run.id} was {run.status}."
    if run.status == "cancelled" and run.applied_by and run.error:
        cause = f"Run {run.id} was cancelled. {cause}"
    if run.error_code == "variable_missing":
        cause += "\nGive it to `takosumi plan` with --var NAME=VALUE, or with --secret-var NAME."
    raise Stop(cause + kept, reported=True)


def print_unsettled(run: Run) -> None:
    meanings = {"not_in_state": "done, but missing from the state", "unknown": "outcome unknown"}
    if run.unsettled_resources:
        out.print(text("Unsettled resources", "bold red"))
        rows = (
            (f"  {r.address}", r.action, meanings.get(r.outcome, r.outcome))
            for r in run.unsettled_resources
        )
        terminal.print_table([], rows)


def show_preview(session: Session, run: Run) -> None:
    """On stderr, so that what is saved or piped holds only the plan."""
    if run.preview and run.preview.differences is None:
        with suppress(ApiError):  # the Run has just ended
            if diff := session.api.preview(run.id):
                say("\nPreview, without refreshing. It is not the plan.\n", "bold yellow")
                for line in listing.lines(diff):
                    err.print(text("| ", "yellow") + line)
                say("\nEnd of the preview. The plan may differ.", "bold yellow")


def show_plan(session: Session, run: Run) -> None:
    if not session.as_json:
        capsule = session.api.capsule(run.capsule_id or "")
        revision = f"{run.ref} at {(run.resolved_commit or '')[:10]}" if run.ref else "state edit"
        heading = Text.assemble("\n", text(full_name(capsule), "bold"))
        age = terminal.ago(run.created_at)
        when = "" if age == "just now" else f"  planned {age}"
        out.print(heading + text(f"  {revision}  {run.id}{when}\n", "dim"))
        for line in listing.lines(session.api.plan_diff(run.id)):
            out.print(line)
        show_remarks(session, run, capsule)


def show_remarks(session: Session, run: Run, capsule: Capsule | None = None) -> None:
    """What applying it does besides its diff, and what rules have found."""
    capsule = capsule or session.api.capsule(run.capsule_id or "")
    if run.previous_ref and not run.applied_by:
        change = f'that {full_name(capsule)} follows, from "{run.previous_ref}" to "{run.ref}"'
        out.print(text(f"\nThis changes the ref {change}.", "bold yellow"))
    if run.deployed_commit:
        used, deployed = (run.resolved_commit or "")[:10], run.deployed_commit[:10]
        news = f"This destroy uses commit {used}, not the deployed commit {deployed}."
        risk = "Its scripts, provisioners and provider settings may differ from the deployed ones."
        out.print(text(f"\n{news} {risk}", "bold yellow"))
    if run.release and not run.applied_by:
        out.print(text("\nThis ends the Capsule, and destroys nothing.", "bold yellow"))
    if other := run.counterpart:
        way, name = (
            "to" if other.receives else "from",
            full_name(session.api.capsule(other.capsule_id)),
        )
        out.print(
            text(f"\nThese resources move {way} {name}, with Run {other.run_id}.", "bold yellow")
        )
    if run.rollback and capsule.auto_update and not run.applied_by:
        resume = f"To resume it later: takosumi auto-update {session.name_of(capsule)}"
        out.print(text(f"Applying it pauses auto-update. {resume}", "yellow"))
    for action in run.lifecycle_actions or []:
        when = "Afterwards" if action.phase == "post_apply" else "First"
        access = ", with the providers' credentials" if action.use_provider_credentials else ""
        out.print(text(f"{when} it runs{access}: {shlex.join(action.command)}", "yellow"))
    for use in run.consumed_interfaces or []:
        out.print(text(_about_alias(use), "yellow" if use.changed or not use.available else ""))
    print_findings(run.policy_findings or [])
    if run.preview and (differences := run.preview.differences):
        out.print(text(f"It differs from its preview in: {', '.join(differences)}.", "bold yellow"))
    elif run.preview:
        out.print(text("Refreshing changed nothing: it is the same as its preview."))
    if earlier := run.earlier_review:
        out.print(text(_about_earlier(earlier), "yellow" if earlier.differences else ""))
    if run.pull_request:
        say(f"It is for pull request {run.pull_request.number}, and can never be applied.")
    elif run.trial:
        say("This is a trial, and can never be applied.")
    elif capsule.freeze and is_open(run):
        say(f"It cannot be applied now. The Capsule is {capsule.freeze}", "yellow")


def _about_alias(use: ConsumedInterface) -> str:
    if use.chosen is None:
        return f'No Interface is chosen for "{use.key}". Nobody can sign in until one is.'
    before = f", in place of {use.previous.label}" if use.previous else ""
    gone = "" if use.available else " That Interface is gone, so nobody can sign in."
    return f'As "{use.key}" it calls {use.chosen.label}{before}: {" ".join(use.permissions)}.{gone}'


def _about_earlier(earlier: EarlierReview) -> str:
    approved = (
        f"the plan approved for pull request {earlier.pull_request.number} ({earlier.run_id})"
    )
    if earlier.differences:
        return f"It differs from {approved} in: {', '.join(earlier.differences)}."
    return f"It is the same as {approved}."


def print_findings(findings: list[Finding]) -> None:
    labels = {"deny": "Denied by", "require_approval": "Held by", "warn": "Warning from"}
    for item in findings:
        out.print(
            text(
                f"{labels.get(item.effect, item.effect)} {item}",
                "red" if item.effect == "deny" else "yellow",
            )
        )


def print_outputs(output: Output | None) -> None:
    values = output.workspace_outputs if output else {}
    shown = {name: text(codec.dumps(value).decode()) for name, value in values.items()}
    for name, why in output.withheld_reasons.items() if output else ():
        shown[name] = text(f"({why.message.removeprefix('is ')})", "dim")
    width = max(map(len, shown), default=0)
    for name in sorted(shown):
        out.print(Text.assemble(text(name.ljust(width), "bold"), " = ", shown[name]))
    if not shown:
        say("There are no Outputs.")


def planned(session: Session, run: Run) -> Run:
    """Wait for a plan, and show it."""
    run = require_success(session, follow(session, run, "Planning"))
    show_plan(session, run)
    return run


def end_unapplied(session: Session, run: Run) -> None:
    """End with a plan that is not applied."""
    if session.as_json:
        terminal.print_json({"run": run, "plan": session.api.plan_diff(run.id)})
    if run.type != "drift_check" and not run.trial and run.has_changes:
        say(f"Nothing is applied yet. To apply this plan: takosumi apply {run.id}", "dim")


def _question(run: Run) -> str:
    if run.type == "destroy_plan":
        if run.summary and not run.summary.destroy and not run.lifecycle_actions:
            return "No resource is destroyed. Go on?"
        return "Destroy these resources? This cannot be undone."
    if run.status == "waiting_approval":
        is_destructive = run.review and "destructive" in run.review.reasons
        why = "destroys, replaces or forgets resources" if is_destructive else "needs approval"
        return f"This {why}. Approve and apply?"
    return "Apply?" if run.has_changes else "Nothing changes. Record this commit as deployed?"


def missing_approvals(run: Run) -> str:
    review = run.review
    missing = max(1, review.required - review.given) if review else 1
    wanted = f"{missing}{' more' if review and review.given else ''} approval{'s' * (missing > 1)}"
    whose = ", not from its requester" if review and review.not_by_requester else ""
    return f"It waits for {wanted}{whose}: takosumi approve {run.id}"


def stop_for_others(session: Session, run: Run) -> NoReturn:
    if session.as_json:
        terminal.print_json({"run": run, "plan": session.api.plan_diff(run.id)})
    if run.counterpart and run.status != "waiting_approval":
        run = session.api.run(run.counterpart.run_id)
    raise Stop(f"Not applied. {missing_approvals(run)}", Exit.NOT_APPLIED, reported=True)


def _approve(session: Session, run: Run) -> None:
    try:
        run = session.api.approve(run.id, plan_digest=run.plan_digest)
    except ApiError as error:
        if error.reason != "approver_is_requester":
            raise
    if run.status == "waiting_approval":
        stop_for_others(session, run)


def decide(session: Session, run: Run, *, yes: bool, approve: bool) -> None:
    """Apply a plan that has been shown. Saying yes at the prompt is also an approval."""
    if run.applied_by:
        say("Auto-update, or someone else, has already said yes to this plan.", "yellow")
        return finish(session, run)
    waits = run.status == "waiting_approval"
    if not yes and terminal.is_interactive() and not session.as_json:
        yes = approve = terminal.confirm(_question(run))
        refusal = f"The plan stays open: takosumi apply {run.id}"
    elif yes:
        refusal = f"It needs approval: takosumi apply {run.id} --yes --approve"
    else:
        flags = "--yes --approve" if waits else "--yes"
        refusal = f"There is nobody to ask. To apply it: takosumi apply {run.id} {flags}"
    if not yes or (waits and not approve):
        if session.as_json:
            terminal.print_json({"run": run, "plan": session.api.plan_diff(run.id)})
        raise Stop(f"Not applied. {refusal}", Exit.NOT_APPLIED, reported=True)
    if waits:
        _approve(session, run)
    return finish(session, session.api.apply(run.id, plan_digest=run.plan_digest))


def finish(session: Session, run: Run) -> None:
    run = require_success(session, follow(session, run, "Applying"))
    output = session.api.outputs(run.capsule_id or "")
    if session.as_json:
        return terminal.print_json({"run": run, "output": output})
    if run.release:
        return out.print(text("\nThe Capsule is released.", "bold green"))
    if run.type == "restore":
        return out.print(text("\nThe state is edited. Check it with a plan.", "bold green"))
    counts = f": {run.changes.in_words(done=True)}" if run.changes and run.changes.kinds else ""
    word = "Destroyed" if run.type == "destroy_apply" else "Applied"
    out.print(text(f"\n{word}{counts}.", "bold green"))
    if output and (output.workspace_outputs or output.withheld):
        out.print(text("\nOutputs", "bold"))
        print_outputs(output)
    return None
