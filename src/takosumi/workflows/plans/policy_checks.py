"""Judging a Run by the Workspace's policy: its code before it runs, and its plan afterwards."""

from takosumi.base.errors import Failure
from takosumi.ledger import consumed, dependencies, interfaces, runs
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PolicyFacts
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.workspaces import policy
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.selection import full_name
from takosumi.workflows.configuration import credentials, validation
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services


def facts_of(s: Services, run: RunRow, checkout: Checkout) -> PolicyFacts:
    """Call it before the lock file is replaced by ours."""
    facts, options = (
        validation.configured_facts(s, checkout.graph, checkout.settings),
        runs.plan_options(run),
    )
    lock = checkout.workdir.committed_lock()
    checked = {
        source for source, pin in lock.items() if pin.hashes and not options.upgrade_providers
    }
    facts.unlocked_providers = [source for source in facts.providers if source not in checked]
    phase = {"plan": "post_apply", "destroy": None if options.target else "pre_destroy"}
    wanted = phase.get(options.mode) if kinds.of(run).deploys else None
    facts.lifecycle_actions = [a for a in facts.lifecycle_actions if a.phase == wanted]
    if options.mode == "destroy":
        # What is no longer allowed can still be taken down.
        facts.resource_types, facts.oidc_scopes, facts.manifest_access = [], [], []
    return facts


def with_plan(facts: PolicyFacts, checkout: Checkout, diff: PlanDiff) -> PolicyFacts:
    imported = sum(bool(item.importing) for item in diff.resources)
    forgotten = sum("forget" in item.actions for item in diff.resources)
    growth = diff.summary.add + imported - diff.summary.destroy - forgotten
    total = checkout.state.resource_count + growth
    return facts.model_copy(update={"grows_to": total if growth > 0 else None})


def require_allowed(s: Services, run: RunRow, facts: PolicyFacts) -> None:
    with s.database.read() as db:
        found = policy.violations(policy.of_workspace(db, run.workspace_id), facts)
    if found:
        raise Failure([item.model_copy(update={"code": policy.DENIED}) for item in found])


def warnings(s: Services, run: RunRow, checkout: Checkout) -> list[Diagnostic]:
    shared = credentials.shared_by_accident(checkout.graph, checkout.resolved.resolutions)
    return shared + _consumers_left(s, run) + _callers_left(s, run, checkout)


def _consumers_left(s: Services, run: RunRow) -> list[Diagnostic]:
    if not runs.is_destroy(run):
        return []
    with s.database.read() as db:
        edges = dependencies.of_producer(db, run.capsule_id or "")
        names = {
            db.get(CapsuleRow, edge.consumer_capsule_id).name
            if edge.workspace_id == run.workspace_id
            else "a Capsule of another Workspace"
            for edge in edges
        }
    message = f"Its Outputs are still used by {', '.join(sorted(names))}."
    return [Diagnostic(severity="warning", code="has_consumers", message=message)] if names else []


def _callers_left(s: Services, run: RunRow, checkout: Checkout) -> list[Diagnostic]:
    """For each Interface that applying it retires, and that another Capsule has chosen."""
    options, found = runs.plan_options(run), []
    kept = [None, *(blueprint.key for blueprint in checkout.settings.interface_blueprints or [])]
    is_end = options.mode == "destroy" and not options.target
    with s.database.read() as db:
        for row in interfaces.live(db, InterfaceRow.owner_id == run.capsule_id):
            if not (is_end or (options.mode == "plan" and row.blueprint_key not in kept)):
                continue
            callers = [it for it in consumed.consumers_of(db, row) if it.id != run.capsule_id]
            if names := ", ".join(sorted(map(full_name, callers))):
                message = f'Its Interface "{row.name}" will be retired, and is called by {names}.'
                found.append(Diagnostic(severity="warning", code="has_callers", message=message))
    return found
