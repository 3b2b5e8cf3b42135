"""`takosumi plan --local` and `--trial`."""

import tempfile
from pathlib import Path

from takosumi.cli import review
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.client import ApiError
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.selection import full_name
from takosumi.schemas.sources import SyncRequest
from takosumi.schemas.trials import TrialRequest


def fetch(session: Session, source_id: str, ref: str | None, capsule_id: str | None = None) -> str:
    """The id of a snapshot that no Capsule learns of."""
    asked = SyncRequest(intent="manual_plan", capsule_id=capsule_id, ref=ref, trial=True)
    with review.working("Fetching"):
        run = review.wait(session, session.api.sync(source_id, asked))
    return review.require_success(session, run).source_snapshot_id or ""


def _send(session: Session, capsule: Capsule, folder: Path) -> str:
    from takosumi.base.errors import Failure  # the runner is slow to load, and seldom needed
    from takosumi.base.settings import Limits
    from takosumi.runner import tree_difference, working_tree

    if not (folder.is_dir() and working_tree.is_clone(folder)):
        advice = "Name a clone of the Capsule's repository, so that Git can say what to leave out."
        raise Stop(f"{folder} is not in a Git repository. {advice}", Exit.USAGE)
    base, top = session.api.trial_base(capsule.id), working_tree.top_of(folder)
    if not (root := top / base.path).is_dir():
        raise Stop(
            f'{top} has no folder {base.path}, which "{full_name(capsule)}" is in.', Exit.USAGE
        )
    limits = Limits.model_validate(
        {"snapshot_size": base.most_bytes, "snapshot_files": base.most_files}
    )
    with tempfile.TemporaryDirectory() as scratch:
        try:
            sent, deleted = tree_difference.pack(
                root.resolve(), base.files, upload := Path(scratch, "upload"), limits
            )
        except Failure as failure:
            raise Stop(str(failure), Exit.USAGE) from None
        for label, names in (("Sending what differs", sent), ("Deleted here", deleted)):
            if names:
                rest = f" and {len(names) - 5} more" * bool(names[5:])
                say(f"{label}: {', '.join(names[:5])}{rest}", "dim")
        if not (sent or deleted):
            say("No file differs from the server's.", "dim")
        with upload.open("rb") as stream:
            return session.api.send_working_tree(capsule.id, base.source_snapshot_id, stream)


def _write_generated(session: Session, run_id: str, file: Path) -> None:
    try:
        text = session.api.generated_config(run_id)
    except ApiError as error:
        if error.reason != "nothing_generated":
            raise
        return say(f"No configuration was generated, so {file} is not written.", "yellow")
    with file.open("x", encoding="utf-8") as stream:
        stream.write(text)
    return say(f"The configuration is in {file}. Read it, and fill in what is secret.")


def plan(
    session: Session,
    capsule: Capsule,
    request: TrialRequest,
    *,
    folder: Path | None,
    ref: str | None,
    sync: bool,
    generated: Path | None,
) -> None:
    if generated and (generated.exists() or not generated.parent.is_dir()):
        raise Stop(f"{generated} must be a new file, in a folder that exists.", Exit.USAGE)
    if folder:
        request.source_snapshot_id = _send(session, capsule, folder)
    elif sync or ref:
        request.source_snapshot_id = fetch(session, capsule.source_id, ref, capsule.id)
    run = review.follow(session, session.api.plan_trial(capsule.id, request), "Planning")
    if generated:
        _write_generated(session, run.id, generated)
    review.show_plan(session, review.require_success(session, run))
    review.end_unapplied(session, run)
