"""Keeping what the forge was told about some Capsules true."""

from takosumi.base.database import Session
from takosumi.ledger import pull_requests, runs
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services


def follow(db: Session, s: Services, source_id: str, capsule_ids: set[str]) -> None:
    """The Capsules are locked, so a pull request must not be. Its jobs do the rest."""
    for pull in pull_requests.reporting(db, source_id):
        if pull.merge_commit:
            if not capsule_ids.isdisjoint(pull.followed):
                dispatch.enqueue_publish(db, s.jobs, pull)
            continue
        plans = [run for run in pull_requests.plans_of(db, pull) if run.capsule_id in capsule_ids]
        if any(pull_requests.is_overtaken(db, run) for run in plans):
            dispatch.enqueue_for_pull(db, s.jobs, "pull_request_check", pull)
        elif [run for run in plans if runs.note_review(db, run)]:
            dispatch.enqueue_publish(db, s.jobs, pull)
