"""Judging a plan by the Workspace's policy rules."""

from dataclasses import dataclass

from takosumi.ledger import runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.masking import Masker
from takosumi.runner.rules import evaluate
from takosumi.runner.rules.subject import resources_of
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.rules import (
    Finding,
)
from takosumi.workflows.services import Services


@dataclass(frozen=True)
class Evaluation:
    subject: bytes
    judged_by: list[str]
    findings: list[Finding]


def evaluate_plan(
    s: Services, run: RunRow, shown: ShownPlan, diff: PlanDiff, masker: Masker
) -> Evaluation:
    with s.database.read() as db:
        capsule = db.get(CapsuleRow, run.capsule_id)
        settings = configs.settings_of(db, run)
        rules = policy.of_workspace(db, run.workspace_id).rules_for(capsule.environment)
    about = {
        "operation": runs.plan_options(run).mode,
        "ref": run.ref,
        "commit": run.resolved_commit,
    }
    subject = codec.dumps(
        {
            "capsule": {
                "id": capsule.id,
                "name": capsule.name,
                "environment": capsule.environment,
                "projectId": capsule.project_id,
                "sourceId": capsule.source_id,
                "connectionIds": sorted(settings.connection_ids),
            },
            "plan": about | dict(diff.summary) | {"changes": diff.changes},
            "resources": resources_of(shown, masker),
        }
    )
    rules = rules if kinds.of(run).judged_by_rules else []
    return Evaluation(subject, [*policy.rule_digests(rules)], evaluate.findings(rules, subject))
