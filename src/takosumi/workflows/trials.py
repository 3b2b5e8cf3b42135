"""Trying a working tree, or any ref, on a Capsule. Like planning any commit, it is for admins."""

from pathlib import Path

from takosumi.base import files
from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.ledger import access, activity, capsules, snapshot_files
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.runner import packed, working_copy
from takosumi.runner.tree import Tree
from takosumi.schemas import codec
from takosumi.schemas.runs import Run
from takosumi.schemas.trials import (
    WORKING_TREE,
    GeneratedConfig,
    Overrides,
    TrialBase,
    TrialRequest,
    WorkingTree,
)
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.updates import sync


def snapshot_for(db: Session, caller: Caller, capsule_id: str, id: str | None) -> SnapshotRow:
    capsule = access.load(db, caller, Action.WRITE, CapsuleRow, capsule_id)
    capsules.require_live(capsule)
    snapshot = db.find(SnapshotRow, id) if id else plan.next_snapshot(db, capsule)
    if snapshot is None or (snapshot.source_id, snapshot.path) != (
        capsule.source_id,
        capsule.lane_path,
    ):
        raise NotFound(f"The Capsule's Source and path have no SourceSnapshot {id}.")
    return snapshot_files.require(snapshot)


def base(s: Services, caller: Caller, capsule_id: str) -> TrialBase:
    with s.database.read() as db:
        snapshot, limits = snapshot_for(db, caller, capsule_id, None), s.settings.limits
    with s.blobs.open(snapshot.archive_ref) as stream:
        known = packed.digests(stream)
    return TrialBase(
        source_snapshot_id=snapshot.id,
        path=snapshot.path,
        # JSON cannot hold a name that is not UTF-8. Such a file is sent again.
        files={name: it for name, it in known.items() if (name + it).isprintable()},
        most_bytes=limits.snapshot_size,
        most_files=limits.snapshot_files,
    )


def receive(
    s: Services, caller: Caller, capsule_id: str, known: SnapshotRow, upload: Path
) -> WorkingTree:
    with s.database.read() as db:
        source = db.get(SourceRow, known.source_id)
    known_tree = Tree.model_validate(s.blobs.read_json(known.tree_ref))
    with files.scratch(s.settings.scratch_dir) as folder:
        whole, earlier = folder / "snapshot.tar", folder / "base.tar"
        s.blobs.save(known.archive_ref, earlier)
        tree = working_copy.combine(earlier, known_tree, upload, whole, s.settings.limits)
        content = sync.store(s, source, whole, tree, None, "Not committed")
    with s.database.write() as db:
        capsule = access.load(db, caller, Action.WRITE, CapsuleRow, capsule_id)
        snapshot = sync.add_for_trial(db, source, caller.account_id, WORKING_TREE, content)
        facts = {"sourceSnapshotId": snapshot.id, "digest": snapshot.archive_digest}
        activity.record(db, caller.account_id, "capsule.working_tree_sent", capsule, **facts)
    return WorkingTree(source_snapshot_id=snapshot.id)


def request(s: Services, caller: Caller, capsule_id: str, asked: TrialRequest) -> Run:
    with s.database.read() as db:
        snapshot = snapshot_for(db, caller, capsule_id, asked.source_snapshot_id)
    own = Overrides(variables=asked.variables, variable_texts=asked.variable_texts)
    overrides_ref = None if own == Overrides() else s.blobs.put("plans", codec.dumps(own))
    with s.database.write() as db:
        capsule = capsules.lock(db, caller, capsule_id, Action.WRITE)
        options = PlanOptions(
            runner_id=plan.runner_of(db, capsule),
            target=asked.target,
            replace=asked.replace,
            upgrade_providers=asked.upgrade_providers,
            overrides_ref=overrides_ref,
            generate_config=asked.generate_config,
        )
        run = plan.start(db, s, capsule, caller.account_id, snapshot, options, kind="trial")
        return views.view(db, run)


def generated_config(s: Services, caller: Caller, run_id: str) -> GeneratedConfig:
    with s.database.read() as db:
        ref = access.load(db, caller, Action.READ, RunRow, run_id).generated_config_ref
    if ref is None:
        raise Conflict(f"Run {run_id} has generated no configuration.", reason="nothing_generated")
    return GeneratedConfig(text=s.blobs.read(ref).decode())
