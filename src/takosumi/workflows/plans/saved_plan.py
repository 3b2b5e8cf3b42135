"""Storing a finished plan with its evidence, and showing it to a reviewer."""

from dataclasses import dataclass
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure
from takosumi.base.ids import digest, file_digest
from takosumi.ledger import access, capsules, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import kinds, logs, results, reviews
from takosumi.ledger.state import secrets as remembered
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import Fingerprints, PendingEdit, PlannedOutputs, PolicyFacts
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.ledger.workspaces import policy
from takosumi.runner import archive
from takosumi.runner.tofu.lockfile import write_lock
from takosumi.runner.tofu.providers import Providers
from takosumi.runner.tofu.unsettled import PlannedStep
from takosumi.runner.tofu.workdir import GIVEN, PLAN_FILE
from takosumi.schemas import codec
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.diff import PlanDiff, PlanDiffEnvelope
from takosumi.schemas.rules import Finding, status_of
from takosumi.schemas.runs import ApplyExpected, EarlierReview, PlanResource, Preview, Timings
from takosumi.secrecy.net import Secret
from takosumi.workflows import reconciler, run_lifecycle
from takosumi.workflows.configuration import compatibility, workload_identity
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.notifications import events
from takosumi.workflows.plans import drift_findings
from takosumi.workflows.plans.rules import Evaluation
from takosumi.workflows.run_requests.outdated_plans import why_outdated
from takosumi.workflows.services import Services

_HARMLESS = {"create", "update", "read", "no-op"}


@dataclass
class ForOthers:
    """What a plan keeps for checks elsewhere and for consumers, and about its own course."""

    json_ref: str
    timings: Timings
    preview: Preview | None
    planned_outputs: PlannedOutputs | None = None
    fingerprints: Fingerprints | None = None
    earlier_review: EarlierReview | None = None


def plan_digest(plan_file: bytes, files_digest: str) -> str:
    """Covers the plan and the files that it wrote, since the apply uses both."""
    return digest(f"{digest(plan_file)} {files_digest}".encode())


def _reasons(run: RunRow, diff: PlanDiff, findings: list[Finding]) -> list[str]:
    """Why the plan itself needs approval."""
    destructive = any(set(item.actions) - _HARMLESS for item in diff.resources)
    holds = {
        "destructive": destructive or runs.is_destroy(run),
        "rule": any(item.effect == "require_approval" for item in findings),
    }
    return [reason for reason, is_so in holds.items() if is_so]


def save(
    s: Services,
    run: RunRow,
    checkout: Checkout,
    untouched: archive.Listing,
    providers: Providers,
    steps: list[PlannedStep],
    secrets: list[Secret],
    diff: PlanDiff,
    found: list[Diagnostic],
    facts: PolicyFacts,
    verdict: Evaluation,
    kept: ForOthers,
) -> None:
    folder, limits, options = checkout.folder, s.settings.limits, runs.plan_options(run)
    plan_file = archive.collect(folder.work, PLAN_FILE, 4 * limits.state_size)
    if plan_file is None:
        raise Failure.of("plan_failed", "OpenTofu left no plan file.")
    written = folder.path / "files.tar"
    archive.pack_changes(folder.work, untouched, written, limits, GIVEN)
    workload_identity.require_absent(checkout.tokens, written)
    tofu = checkout.workdir.box.tofu
    status, reasons = status_of(verdict.findings), _reasons(run, diff, verdict.findings)
    expected = ApplyExpected(
        plan_id=run.id,
        capsule_id=run.capsule_id,
        current_state_version_id=run.base_state_version_id,
        runner_id=options.runner_id,
        source_digest=checkout.snapshot.archive_digest,
        source_commit=checkout.snapshot.resolved_commit,
        variables_digest=s.vault.fingerprint(checkout.given),
        policy_decision_digest=digest(codec.canonical([status, reasons, facts, verdict.judged_by])),
        plan_digest=plan_digest(plan_file, file_digest(written)),
        plan_artifact_digest=digest(plan_file),
        provider_lock_digest=digest(write_lock(providers.lock)),
    )
    plan = PlanRow(
        id=run.id,
        plan_ref=s.blobs.put("plans", plan_file),
        files_ref=s.blobs.put("plans", written),
        diff_ref=s.blobs.put("plans", codec.dumps(diff)),
        subject_ref=s.blobs.put("plans", verdict.subject),
        steps_ref=s.blobs.put("plans", codec.dumps(steps)),
        secrets_ref=s.blobs.put("plans", codec.dumps(secrets)) if secrets else None,
        step_count=len(steps),
        resources=[
            PlanResource(address=item.address, type=item.type, actions=item.actions)
            for item in diff.resources
        ],
        opentofu_version=tofu.version,
        platform=tofu.platform,
        work_path=checkout.workdir.inside("."),
        provider_lock=providers.lock,
        provider_resolutions=checkout.resolved.resolutions,
        env_names=checkout.resolved.env_names,
        apply_expected=expected,
        lifecycle_actions=facts.lifecycle_actions,
        policy_facts=facts,
        judged_by=verdict.judged_by,
        findings=verdict.findings,
        json_ref=kept.json_ref,
        planned_outputs=kept.planned_outputs,
        fingerprints=kept.fingerprints,
        earlier_review=kept.earlier_review,
    )
    with s.database.write() as db:
        run, kind = run_lifecycle.require_claimed(s, db, run.id), kinds.of(run)
        logs.add_diagnostics(db, s.vault, run, found)
        results.save_course(db, run, kept.timings, kept.preview)
        report_id, review = run.compatibility_report_id, None
        if kind.deploys:  # any other may be a pull request's, whose report no plan may name
            report_id = (
                report_id
                or compatibility.record(
                    db, checkout.snapshot, checkout.graph, run.created_by, run.capsule_id
                ).id
            )
            marked = {item.name for item in checkout.graph.root.variables if item.is_marked}
            configs.hide(db, s.vault, run.install_config_id or "", marked)
            # A later plan, such as one to destroy, may have no marks to find them by.
            if base := db.find(StateVersionRow, run.base_state_version_id):
                remembered.add(db, s.vault, base, secrets)
        if (kind.can_be_applied or run.pull_request) and status != "deny":
            review = reviews.required(db, run.workspace_id, run.environment or "", reasons)
        run = results.save_plan(db, run, plan, diff, review, report_id)
        if denials := [str(item) for item in verdict.findings if item.effect == "deny"]:
            # The plan is kept, so that people can see what was denied.
            message = "Policy rules deny this plan.\n" + "\n".join(denials)
            events.run_failed(db, s, runs.fail(db, run, policy.DENIED, message))
            return
        runs.audit(db, run, "policy_evaluated", status=run.policy_status)
        run = _offer(db, run, providers)
        earlier = kept.earlier_review
        if earlier and not earlier.differences and run.stage == Stage.AWAITING_APPROVAL:
            runs.carry_approvals(db, run, db.get(RunRow, earlier.run_id))
        reconciler.run(db, s)  # auto-update may apply it, and then nobody is asked to
        if kind.health_signal == "drift":
            drift_findings.record(db, s, db.get(RunRow, run.id), diff)
        else:
            events.plan_ready(db, s, db.get(RunRow, run.id))


def _offer(db: Session, run: RunRow, providers: Providers) -> RunRow:
    capsule = db.get(CapsuleRow, run.capsule_id)
    if not kinds.of(run).can_be_applied:
        runs.move(db, run, Stage.SUCCEEDED)
    elif moved := why_outdated(db, run, capsule):
        runs.expire(db, run, *moved)
    else:
        why = f"Run {run.id} is a newer plan."
        for older in runs.open_plans(db, capsule.id) if kinds.of(run).supersedes else []:
            runs.supersede(db, older, why)
        runs.move(db, run, Stage.AWAITING_APPROVAL if run.review else Stage.PLANNED)
        capsules.pin_new_providers(db, capsule, providers.lock)
    return db.get(RunRow, run.id)


def stored_diff(s: Services, caller: Caller, run_id: str) -> tuple[RunRow, dict[str, Any]]:
    with s.database.read() as db:
        run = access.load(db, caller, Action.READ, RunRow, run_id)
        plan = db.find(PlanRow, run.id)
    if runs.has_lost_diff(run):
        raise runs.plan_removed(run)
    holder = run.options if isinstance(run.options, PendingEdit) else plan
    if holder is None:
        raise Conflict(f"Run {run.id} has no plan. See its status.", reason="plan_not_ready")
    diff = s.blobs.read_json(holder.diff_ref)
    if "changes" not in diff:  # format 1
        diff = codec.loads(codec.dumps(PlanDiff.model_validate(diff)))
    return run, diff


def read_diff(s: Services, caller: Caller, run_id: str) -> PlanDiffEnvelope:
    run, diff = stored_diff(s, caller, run_id)
    return PlanDiffEnvelope(run_id=run.id, plan_digest=run.plan_digest, plan=diff)


def stored_preview(s: Services, caller: Caller, run_id: str) -> dict[str, Any] | None:
    with s.database.read() as db:
        run = access.load(db, caller, Action.READ, RunRow, run_id)
    return s.blobs.read_json(run.preview_ref) if run.preview_ref else None


def read_first_diff(s: Services, caller: Caller, run_id: str) -> PlanDiffEnvelope:
    """The preview, until the plan takes over."""
    if diff := stored_preview(s, caller, run_id):
        return PlanDiffEnvelope(run_id=run_id, plan_digest="preview", preview=True, plan=diff)
    return read_diff(s, caller, run_id)
