"""Planning another branch, tag or commit. Only applying the plan changes what is followed."""

import secrets

from fastapi import Response

from takosumi.base.errors import NotFound
from takosumi.ledger.access import Action
from takosumi.ledger.capsules import install_plans
from takosumi.schemas.changes import RevisionRequest
from takosumi.web.dashboard.edit.configuration import show_progress
from takosumi.web.dashboard.frame import FormErrors, context_of, form_errors, show
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.capsules import coordinator, revise
from takosumi.workflows.dashboard.forms import edits
from takosumi.workflows.dashboard.forms.edits import CurrentConfiguration

routes = router()


def _form(visit: Visit, now: CurrentConfiguration, ref: str, problems: FormErrors) -> Response:
    place, key = context_of(visit, now.capsule.workspace_id), secrets.token_urlsafe(12)
    context = {
        "current": now,
        "ref": "" if ref == "HEAD" else ref,
        "problems": problems,
        "key": key,
    }
    return show(visit, place, "install/ref.html", status=problems.status, **context)


@routes.get("/capsules/{id}/ref")
def choose(visit: Visit, id: str, ref: str = "") -> Response:
    return _form(visit, visit.read(edits.current_configuration, visit.s, id), ref, FormErrors())


@routes.post("/capsules/{id}/ref")
def begin(visit: Visit, id: str) -> Response:
    now, ref = visit.read(edits.current_configuration, visit.s, id), visit.field("ref").strip()
    with form_errors(visit) as problems:
        key = visit.s.vault.fingerprint([visit.field("key"), ref])
        made, _ = visit.write(revise.create, visit.s, id, key, RevisionRequest(ref=ref or "HEAD"))
        return redirect(f"/capsules/{id}/ref/{made.revision_plan.id}")
    return _form(visit, now, ref, problems)


@routes.get("/capsules/{id}/ref/{plan_id}")
def progress(visit: Visit, id: str, plan_id: str) -> Response:
    """Nothing moves a revision plan but its client. Each look by its author takes one step."""
    now = visit.read(edits.current_configuration, visit.s, id)
    plan = visit.read(install_plans.load, Action.READ, "revision", plan_id)
    if plan.capsule_id != id:
        raise NotFound("There is no page at this address.")
    if plan.created_by == visit.caller.account_id and not plan.plan_run_id:
        plan = coordinator.reconcile(visit.s, visit.caller, "revision", plan_id, revise.STEPS)
    if plan.plan_run_id:
        return redirect(f"/runs/{plan.plan_run_id}")
    sync = visit.read(edits.run_of_source, now.source, plan.source_sync_run_id or "")
    if why := plan.diagnostic:
        if why.code == "revision_compatibility_not_runnable":
            return redirect(f"/capsules/{id}/re-adopt?snapshot={plan.source_snapshot_id}")
        return _form(visit, now, sync.ref or "", FormErrors(message=why.message))
    place = context_of(visit, now.capsule.workspace_id)
    return show_progress(visit, place, now, sync, None)
