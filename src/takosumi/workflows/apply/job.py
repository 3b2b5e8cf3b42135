"""The job that applies a plan. It may be run any number of times; OpenTofu starts at most once.

The folder is prepared before the Run is claimed, and the supervisor starts a folder only once. So
whoever finds the Run claimed only follows the folder and commits what it holds.
"""

import time
from contextlib import suppress
from threading import Thread

import sqlalchemy as sa

from takosumi.base import files
from takosumi.base.errors import Conflict, Failure, Unavailable
from takosumi.base.ids import file_digest
from takosumi.base.retry import TRANSIENT
from takosumi.base.settings import MiB
from takosumi.ledger import access, capsules, nodes, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import following
from takosumi.ledger.runs import results
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import HOLDS_CHECKPOINT, UNSETTLED, PlanRow, RunRow, Stage
from takosumi.runner.supervisor.folder import JobFolder, Step
from takosumi.runner.tofu import kept_files
from takosumi.runner.tofu.workdir import PLAN_FILE
from takosumi.schemas import codec
from takosumi.workflows import run_lifecycle
from takosumi.workflows.apply import actions, commit, outcome
from takosumi.workflows.apply.new_secrets import NewSecrets
from takosumi.workflows.configuration import oidc_client
from takosumi.workflows.execution import follow, registries
from takosumi.workflows.execution.checkout import Checkout, check_out
from takosumi.workflows.execution.secrets import KnownSecrets
from takosumi.workflows.plans.saved_plan import plan_digest
from takosumi.workflows.run_requests.apply import require_applicable
from takosumi.workflows.services import Services

# An interval this large overflows, and state is then saved after every resource. That is an
# accident of these versions, which a test proves. Nothing depends on it.
SAVES_EVERY_RESOURCE = {"1.11.5"}
_EVERY_RESOURCE = {"TF_STATE_PERSIST_INTERVAL": "9223372037"}
_CHECKPOINT_EVERY = 2.0


def run_apply(s: Services, run_id: str) -> None:
    with s.database.read() as db:
        run = db.get(RunRow, run_id)
    folder = s.job_folder(run_id)
    if run.stage == Stage.APPLY_QUEUED:
        try:
            _prepare(s, run)
            run = _claim(s, run_id)
        except run_lifecycle.EXPECTED:
            folder.remove()
            raise
    if run.apply_started_at is None:
        folder.remove()
    elif run.node_id == s.node_id:
        attach(s, run.id)
    elif run.stage == Stage.APPLYING:
        with s.database.read() as db:
            if nodes.is_known(db, run.node_id):
                raise Unavailable(f"Node {run.node_id} is applying Run {run.id}.")
        commit.commit(s, run.id, outcome.of_lost_node(s, run))


def _prepare(s: Services, run: RunRow) -> None:
    with s.database.read() as db:
        plan = db.get(PlanRow, run.id)
        require_applicable(db, run)
    checkout = check_out(s, run, s.job_folder(run.id), plan)
    folder, workdir = checkout.folder, checkout.workdir
    written = folder.path / "files.tar"
    s.blobs.save(plan.files_ref, written)
    plan_file = s.blobs.read(plan.plan_ref)
    _verify(s, plan, checkout, plan_digest(plan_file, file_digest(written)))
    workdir.restore(written)
    lock = plan.provider_lock
    wanted = {source: pin.constraints or "" for source, pin in lock.items()}
    registries.check(s, run, wanted)
    workdir.link(s.providers.install(wanted, lock, run_lifecycle.CancelWatch(s, run.id)))
    workdir.give(checkout.resolved.inputs)
    workdir.give_plan(plan_file)
    actions.prepare(s, run, checkout)
    baseline = kept_files.Baseline(
        source=workdir.source_name,
        module=workdir.module_path,
        changed_after=kept_files.moment(folder.path),
        restored=checkout.restored,
    )
    facts = outcome.Facts(
        module_name=workdir.module_name, module_path=checkout.graph.path, baseline=baseline
    )
    planned = s.blobs.read_json(plan.secrets_ref) if plan.secrets_ref else []
    known = KnownSecrets(
        secrets=[*checkout.known.secrets, *planned], in_clear=checkout.known.in_clear
    )
    files.write_durably(folder.path / outcome.SECRETS_FILE, codec.dumps(known))
    files.write_durably(folder.path / outcome.FACTS_FILE, codec.dumps(facts))
    env = _EVERY_RESOURCE if _is_cheap_to_save(plan, folder) else {}
    again = workdir.var_options if workdir.box.tofu.has_ephemeral_variables else []
    if runs.is_destroy(run) and workdir.box.tofu.numbers >= (1, 12):
        again = [*again, "-suppress-forget-errors"]  # the reviewed plan has said what it forgets
    argv = ["apply", "-json", *checkout.parallelism, *again, workdir.inside(PLAN_FILE)]
    steps = [Step(workdir.tofu(*argv, env=env))]
    job = follow.describe(
        s, run, workdir.box, folder.work, steps, backend=workdir.backend, writes_state=True
    )
    folder.describe(job)


def _verify(s: Services, plan: PlanRow, checkout: Checkout, stored_digest: str) -> None:
    expected, tofu = plan.apply_expected, checkout.workdir.box.tofu
    made_with = f"OpenTofu {plan.opentofu_version} on {plan.platform} in {plan.work_path}"
    here = f"OpenTofu {tofu.version} on {tofu.platform} in {checkout.workdir.inside('.')}"
    if made_with != here:
        message = f"The plan was made by {made_with}, and this worker has {here}. Plan again."
        raise Conflict(message, reason="runner_capability_missing")
    if stored_digest != expected.plan_digest:
        raise Failure.of(
            "plan_digest_mismatch", "The stored plan is not the one that was reviewed."
        )
    if s.vault.fingerprint(checkout.given) != expected.variables_digest:
        raise Failure.of("configuration_changed", "The inputs changed since the plan. Plan again.")


def _is_cheap_to_save(plan: PlanRow, folder: JobFolder) -> bool:
    """Each save writes the whole state."""
    size = folder.base_state_file.stat().st_size if folder.base_state_file.exists() else 0
    cheap = plan.step_count <= 100 and plan.step_count * size <= 32 * MiB
    return cheap and plan.opentofu_version in SAVES_EVERY_RESOURCE


def _claim(s: Services, run_id: str) -> RunRow:
    with s.database.write() as db:
        run = runs.lock(db, run_id)
        if run.stage != Stage.APPLY_QUEUED:
            return run
        access.require(db, Caller(run.applied_by or ""), Action.WRITE, run.workspace_id)
        require_applicable(db, run)
        oidc_client.register(db, s, run)
        capsules.take_write_lock(db, run)
        if runs.plan_options(run).rollback:  # now, since one that fails must not be undone either
            following.record_rollback(db, db.get(CapsuleRow, run.capsule_id))
        return runs.move(db, runs.assign(db, run, s.node_id), Stage.APPLYING)


def applying_here(s: Services) -> list[str]:
    """With those that were given up for lost, and wait for what this node knows of them."""
    mine = sa.select(RunRow.id).where(RunRow.node_id == s.node_id)
    queries = mine.where(RunRow.stage == Stage.APPLYING), mine.where(UNSETTLED, ~RunRow.collected)
    with s.database.read() as db:
        return [id for query in queries for id in db.execute(query).scalars()]


def commit_stray_checkpoints(s: Services) -> None:
    """Those that a node stored after its Run was given up, before it was lost once more."""
    query = sa.select(RunRow).where(HOLDS_CHECKPOINT, RunRow.stage != Stage.APPLYING)
    with s.database.read() as db:
        stray = [run for run in db.all(query) if not nodes.is_live(db, run.node_id)]
    for run in stray:
        commit.commit(s, run.id, outcome.of_lost_node(s, run))


def attach(s: Services, run_id: str) -> None:
    """Follow this node's folder to its end. It is removed only once its last state is stored."""
    folder = s.job_folder(run_id)
    with files.exclusive(folder.path):
        with s.database.read() as db:
            run = db.get(RunRow, run_id)
        # A node that was stopped short of the claim has a folder too, with nothing to tell.
        if not run.collected and (run.node_id == s.node_id or folder.started):
            commit.commit(s, run.id, _carry_out(s, run, folder))
        folder.remove()


def _carry_out(s: Services, run: RunRow, folder: JobFolder) -> outcome.Outcome:
    masker, checkpoints = outcome.masker_of(folder), _Checkpoints(s, run.id, folder)
    if folder.job() and not folder.started:
        before = actions.last_outputs(s, run)
        if failure := actions.run_phase(s, run, folder, masker, "pre_destroy", before):
            return outcome.Outcome(failure=failure)
        if run_lifecycle.may_start(s, run.id):
            folder.start()
    secrets = NewSecrets(masker, folder, outcome.planned_steps(s, run))
    follow.follow(s, run, folder, secrets, checkpoints.store)
    found = outcome.of_folder(s, run.id, folder, secrets.masker)
    outcome.keep_files(s, folder, found)
    if found.masker and found.masker is not masker:
        follow.mask_again(s, run, found.masker)
    if found.masker and found.outputs:
        after = found.outputs.workspace_outputs
        found.failure = actions.run_phase(
            s, run, folder, found.masker, "post_apply", after, checkpoints.store
        )
    return found


class _Checkpoints:
    """Copies the newest state off this machine, in case the machine itself is lost."""

    def __init__(self, s: Services, run_id: str, folder: JobFolder) -> None:
        self._s, self._run_id, self._file = s, run_id, folder.state_file
        self._stored, self._due = 0, time.monotonic() + _CHECKPOINT_EVERY
        self._upload = Thread()

    def store(self) -> None:
        written = self._file.stat().st_mtime_ns if self._file.exists() else 0
        if (
            written != self._stored
            and time.monotonic() >= self._due
            and not self._upload.is_alive()
        ):
            self._due = time.monotonic() + _CHECKPOINT_EVERY
            # Apart from the follower: storage that hangs must not hold up the log or a cancel.
            self._upload = Thread(target=self._put, args=(written,), daemon=True)
            self._upload.start()

    def _put(self, written: int) -> None:
        s = self._s
        with suppress(*TRANSIENT):  # the folder has it, and the next round tries again
            ref = s.blobs.put("checkpoints", self._file)
            with s.database.write() as db:
                unused = results.save_checkpoint(db, self._run_id, ref)
            self._stored = written
            if unused:
                s.blobs.delete(unused)
