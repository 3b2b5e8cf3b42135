"""Whether a plan is one that was already approved on a pull request."""

import hashlib
from collections import defaultdict
from typing import Any

import msgspec
import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import runs
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import PLAN_LIFE
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.documents import Fingerprints
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import ApprovalRow, PlanRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.runner.tofu.providers import Providers
from takosumi.schemas.rules import Finding
from takosumi.schemas.runs import EarlierReview
from takosumi.workflows.affected import Comparison
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_MOST = 20


def approved_before(db: Session, run: RunRow) -> list[RunRow]:
    """Newest first. Each Run's pull request is open, or merged and still followed."""
    lane = db.get(CapsuleRow, run.capsule_id).lane_ref
    if not (kinds.of(run).deploys and runs.plan_options(run).mode == "plan" and run.ref == lane):
        return []
    query = sa.select(RunRow).where(
        RunRow.capsule_id == run.capsule_id,
        RunRow.kind.in_(kinds.TRIALS),
        RunRow.planned_at > now() - PLAN_LIFE,
        sa.exists().where(ApprovalRow.run_id == RunRow.id),
    )
    found = db.all(query.order_by(RunRow.number.desc()).limit(_MOST))
    pulls = {it.id: db.get(PullRequestRow, it.pull_request.id) for it in found if it.pull_request}
    live = {id for id, pull in pulls.items() if pull.stage != "closed" or pull.followed_until}
    return [earlier for earlier in found if earlier.id in live]


def fingerprints(
    s: Services,
    run: RunRow,
    checkout: Checkout,
    providers: Providers,
    shown: ShownPlan,
    findings: list[Finding],
    masker: Masker,
) -> Fingerprints:
    options, changes = runs.plan_options(run), defaultdict[str, list[str]](list)
    with s.database.read() as db:
        pinned = pins.values(pins.of_run(db, run))
    inputs: dict[str, Any] = {
        "the state": run.base_state_version_id,
        "the configuration": run.install_config_id,
        "the variables or Dependencies": [checkout.given, pinned],
        "the providers' versions": {source: pin.version for source, pin in providers.lock.items()},
        "the OpenTofu version": checkout.workdir.box.tofu.version,
        "the plan's options": [options.runner_id, options.target, options.replace],
        "the findings that need approval": [
            it for it in findings if it.effect == "require_approval"
        ],
    }
    changed: list[tuple[str, Any]] = [
        (it.address, it) for it in shown.resource_changes if it.action
    ]
    changed += [(f"output.{name}", change) for name, change in shown.output_changes.items()]
    for address, change in changed:
        whole = msgspec.json.encode(change, order="sorted")
        changes[masker.address(address)].append(hashlib.sha256(whole).hexdigest())
    return Fingerprints(
        inputs={name: s.vault.fingerprint(value) for name, value in inputs.items()},
        changes={name: s.vault.fingerprint(sorted(found)) for name, found in changes.items()},
    )


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def compare(
    s: Services, run: RunRow, own: Fingerprints, approved: list[RunRow]
) -> EarlierReview | None:
    """With the one that is the same, or else the newest that this plan follows from."""
    nearest = None
    with s.database.read() as db:
        config = db.get(ConfigRow, run.install_config_id)
        snapshot = db.get(SnapshotRow, run.source_snapshot_id)
    with SnapshotReader(s, snapshot, run.workspace_id) as reader:
        comparison = Comparison(s, reader)
        for earlier, about in ((it, it.pull_request) for it in approved if it.pull_request):
            with s.database.read() as db:
                theirs = db.get(PlanRow, earlier.id).fingerprints or Fingerprints(
                    inputs={}, changes={}
                )
                code = db.get(SnapshotRow, earlier.source_snapshot_id)
                is_merged = db.get(PullRequestRow, about.id).merge_commit is not None
            has_other_files = comparison.affects(config, code)
            found = EarlierReview(
                run_id=earlier.id,
                pull_request=about,
                inputs=["the files"] * has_other_files + _differing(own.inputs, theirs.inputs),
                changes=sorted(_differing(own.changes, theirs.changes))[:100],
            )
            if not found.differences:
                return found
            nearest = nearest or (found if is_merged or not has_other_files else None)
    return nearest
