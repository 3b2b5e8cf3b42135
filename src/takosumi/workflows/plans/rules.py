"""Judging a plan by the Workspace's policy rules and checks."""

from dataclasses import dataclass
from pathlib import Path

from takosumi.ledger import runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.masking import Masker
from takosumi.runner.masking.plan_json import without_secrets
from takosumi.runner.rules import evaluate
from takosumi.runner.rules.subject import resources_of
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.policy import Policy
from takosumi.schemas.rules import (
    Finding,
)
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.plans import checks
from takosumi.workflows.services import Services


@dataclass(frozen=True)
class Evaluation:
    subject: bytes
    judged_by: list[str]
    findings: list[Finding]


def evaluate_plan(
    s: Services,
    run: RunRow,
    checkout: Checkout,
    shown: ShownPlan,
    document: Path,
    diff: PlanDiff,
    masker: Masker,
) -> Evaluation:
    with s.database.read() as db:
        capsule = db.get(CapsuleRow, run.capsule_id)
        settings = configs.settings_of(db, run)
        held = (
            policy.of_workspace(db, run.workspace_id) if kinds.of(run).judged_by_rules else Policy()
        )
    about = {
        "operation": runs.plan_options(run).mode,
        "ref": run.ref,
        "commit": run.resolved_commit,
    }
    subject = codec.dumps(
        {
            "capsule": policy.subject_of(capsule, settings),
            "plan": about | dict(diff.summary) | {"changes": diff.changes},
            "resources": resources_of(shown, masker),
        }
    )
    rules, wanted = held.rules_for(capsule.environment), held.checks_for(capsule.environment)
    found = evaluate.findings(rules, subject)
    if wanted:
        cleaned = without_secrets(document.read_bytes(), masker, settings.secret_names)
        found += checks.judge(s, run, wanted, checkout, cleaned, masker)
    return Evaluation(subject, [*policy.rule_digests(rules), *policy.check_digests(wanted)], found)
