"""Following a RunGroup, showing its plans folded together, and applying them producers first."""

import shlex
from collections.abc import Iterator

from rich.text import Text

from takosumi.cli import review, terminal
from takosumi.cli.lists import changes
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, Stop, out, say, text
from takosumi.client import ApiError
from takosumi.diffs import listing
from takosumi.diffs.folds import fold
from takosumi.diffs.text import visible
from takosumi.schemas import codec
from takosumi.schemas.groups import Fold, RunGroupEnvelope
from takosumi.schemas.runs import Run

Names = dict[str | None, str]


def require_worker(run: Run) -> Run:
    if run.in_progress:
        pool = run.waiting_for_pool
        raise Stop(f'Run {run.id} stays queued until a worker serves the pool "{pool}".')
    return run


def settled(
    session: Session, group: RunGroupEnvelope, only: list[str] | None = None
) -> RunGroupEnvelope:
    """A member's Run may give way to another while it is waited for."""
    unserved = set[str | None]()
    while True:
        group = session.api.run_group(group.run_group.id)
        due = [
            run for run in group.runs if run.in_progress and (not only or run.capsule_id in only)
        ]
        if not (due := [run for run in due if run.waiting_for_pool not in unserved - {None}]):
            return group
        with review.working("Applying" if due[0].applied_by else "Planning"):
            for run in due:
                if run.waiting_for_pool not in unserved - {None}:
                    unserved.add(review.wait(session, run, gives_up=True).waiting_for_pool)


def _fold_lines(item: Fold, names: Names, total: int) -> Iterator[Text]:
    def listed(ids: list[str]) -> str:
        return ", ".join(sorted(names.get(id, id) for id in ids))

    where = "In all" if item.capsule_count == total else f"In {item.capsule_count} of"
    heading = f"{where} {total}" + (", unlike the rest" if item.is_odd else "")
    heading += (
        f", but not in {listed(item.missing_capsule_ids)}" if item.missing_capsule_ids else ""
    )
    yield text(f"{heading}:", "bold yellow" if item.is_odd or item.missing_capsule_ids else "bold")
    for place in item.places:
        is_plain = len(item.places) == 1 and len(place.addresses) == 1
        if not (is_plain and (item.missing_capsule_ids or item.capsule_count == total)):
            at = "" if is_plain else f": {', '.join(map(visible, place.addresses))}"
            yield text(f"# {listed(place.capsule_ids)}{at}", "dim")
    if item.kind == "output":
        yield from [Text("Output", "bold"), *listing.value_lines(item.change.attributes), Text()]
    else:
        yield from listing.resource_lines(item.change, drift=item.kind == "drift")


def show_plans(session: Session, members: list[Run], names: Names) -> None:
    if session.as_json:
        return
    planned = [
        run for run in members if run.has_diff and run.status not in ("expired", "cancelled")
    ]
    for item in fold({run.capsule_id or "": session.api.plan_diff(run.id) for run in planned}):
        for line in _fold_lines(item, names, len(planned)):
            out.print(line)
    for run in planned:
        remarks = run.previous_ref, run.lifecycle_actions, run.policy_findings, run.earlier_review
        if any(remarks) or run.consumed_interfaces:
            out.print(text(names[run.capsule_id], "bold"))
            review.show_remarks(session, run)


def _state_of(run: Run) -> str:
    if run.status != "succeeded" or run.type == "drift_check":
        return run.status
    return "applied" if run.applied_by else "planned"


def _changes(run: Run) -> object:
    if run.status in ("failed", "expired") and not run.has_changes:
        return run.error_code
    return changes(run) if run.has_changes else "" if run.in_progress else "none"


def print_table(session: Session, group: RunGroupEnvelope, names: Names) -> None:
    if session.as_json:
        return terminal.print_json(group)
    return session.table(
        group.runs,
        {
            "CAPSULE": lambda run: names[run.capsule_id],
            "TYPE": lambda run: run.type,
            "STATUS": lambda run: terminal.status(_state_of(run)),
            "CHANGES": _changes,
            "RUN": lambda run: run.id,
        },
        "No Capsule is deployed.",
    )


def require_no_failure(group: RunGroupEnvelope, names: Names) -> None:
    failed = [run for run in group.runs if run.status == "failed"]
    if failed:
        causes = [f"{names[run.capsule_id]}: {run.error}" for run in failed[:5]]
        advice = f"{len(failed)} failed. See why: takosumi status {failed[0].id}"
        raise Stop("\n".join([*causes, advice]), reported=True)
    for run in (run for run in group.runs if run.waiting_for_pool):
        require_worker(run)


def end_unapplied(session: Session, group: RunGroupEnvelope) -> RunGroupEnvelope:
    group, names = settled(session, group), session.full_names(group.run_group.workspace_id)
    show_plans(session, group.runs, names)
    print_table(session, group, names)
    if any(run.has_changes and review.is_open(run) for run in group.runs):
        say(
            f"Nothing is applied yet. To apply these plans: takosumi apply {group.run_group.id}",
            "dim",
        )
    require_no_failure(group, names)
    return group


def _consent(session: Session, group_id: str, due: list[Run], *, yes: bool, approve: bool) -> None:
    waiting = [run for run in due if run.status == "waiting_approval"]
    if not yes and terminal.is_interactive() and not session.as_json:
        need = f"{len(waiting)} of them need approval. Approve and apply" if waiting else "Apply"
        yes = approve = terminal.confirm(f"{need} these {len(due)} plans?")
    if not yes or (waiting and not approve):
        flags = "--yes --approve" if waiting else "--yes"
        advice = f"To apply them: takosumi apply {group_id} {flags}"
        raise Stop(f"Not applied. {advice}", Exit.NOT_APPLIED, reported=True)
    for run in waiting:
        try:
            session.api.approve(run.id, plan_digest=run.plan_digest)
        except ApiError as error:
            if error.reason != "approver_is_requester":
                raise


def _apply_together(
    session: Session,
    group: RunGroupEnvelope,
    due: list[Run],
    names: Names,
    *,
    yes: bool,
    approve: bool,
) -> dict[str | None, Stop]:
    """Returns why some were refused."""
    show_plans(session, due, names)
    _consent(session, group.run_group.id, due, yes=yes, approve=approve)
    refused = {}
    for run in due:
        try:
            session.api.apply(run.id, plan_digest=run.plan_digest)
        except ApiError as error:
            code = Exit.NOT_APPLIED if error.reason == "approval_required" else Exit.FAILED
            refused[run.capsule_id] = Stop(error.message, code)
    return refused


def _frozen(session: Session, members: list[Run]) -> dict[str | None, Stop]:
    """Those that are still to be applied, and cannot be now."""
    left = {run.capsule_id for run in members if not run.applied_by}
    return {
        it.id: Stop(f"It is {it.freeze}\nTo let it out: takosumi unfreeze {session.name_of(it)}")
        for it in (session.api.capsules(members[0].workspace_id) if left else [])
        if it.id in left and it.freeze
    }


def _apply_layer(
    session: Session,
    group: RunGroupEnvelope,
    ids: list[str],
    names: Names,
    *,
    yes: bool,
    approve: bool,
) -> None:
    members = [
        require_worker(run) for run in settled(session, group, ids).runs if run.capsule_id in ids
    ]
    problems = _frozen(session, members)
    is_done = all(run.applied_by and run.status == "succeeded" for run in members)
    if len(members) == 1 and not (is_done or problems):
        return review.decide(session, review.planned(session, members[0]), yes=yes, approve=approve)
    if due := [run for run in members if review.is_open(run) and run.capsule_id not in problems]:
        problems |= _apply_together(session, group, due, names, yes=yes, approve=approve)
    for run in settled(session, group, ids).runs:
        if run.capsule_id in ids and not (run.applied_by and run.status == "succeeded"):
            problems.setdefault(run.capsule_id, Stop(run.error or f"Run {run.id} is not applied."))
    if problems:
        lines = [f"{names[id]}: {problem}" for id, problem in problems.items()]
        raise Stop("\n".join(lines), min(it.code for it in problems.values()), reported=True)
    return None


def _offer_new_group(session: Session, group: RunGroupEnvelope, names: Names) -> None:
    """A RunGroup cannot get past a member whose plan has ended unapplied."""
    members = session.api.run_group(group.run_group.id).runs
    left = [run for run in members if not (run.applied_by and run.status == "succeeded")]
    if any(run.status in ("expired", "cancelled") for run in left):
        wanted = shlex.join(names[run.capsule_id] for run in left)
        say(f"To plan what is left again: takosumi plan {wanted}", "yellow")


def apply_in_order(session: Session, group: RunGroupEnvelope, *, yes: bool, approve: bool) -> None:
    """The group is read again for each step: applying a producer plans its consumers anew."""
    layers: list[list[str]] = codec.loads(group.run_group.graph_json)["order"]
    names = session.full_names(group.run_group.workspace_id)
    spoken = (
        Session(group.run_group.workspace_id, False, session.api) if session.as_json else session
    )
    if frozen := ", ".join(names[id] for id in _frozen(session, group.runs)):
        say(f"Frozen: {frozen}. The update will stop at the first step that has one.", "yellow")
    try:
        for number, ids in enumerate(layers):
            try:
                with terminal.aside(session.as_json):
                    _apply_layer(spoken, group, ids, names, yes=yes, approve=approve)
            except (Stop, ApiError) as error:
                rest = ", ".join(names[id] for layer in layers[number + 1 :] for id in layer)
                here = f'"{names[ids[0]]}"' if len(ids) == 1 else f"step {number + 1}"
                say(
                    f"The update stops at {here}." + (f" Not reached: {rest}." if rest else ""),
                    "yellow",
                )
                _offer_new_group(session, group, names)
                if isinstance(error, Stop):
                    error.reported = True
                raise
    finally:
        print_table(session, session.api.run_group(group.run_group.id), names)
