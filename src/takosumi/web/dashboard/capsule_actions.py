"""The forms of a Capsule's tabs. Whatever would change resources ends in a plan to review."""

from typing import Annotated, Literal

from fastapi import Form, Response
from fastapi.concurrency import run_in_threadpool

from takosumi.base.errors import Conflict
from takosumi.ledger import capsules
from takosumi.ledger.runs import views
from takosumi.schemas.capsules import CapsulePatch, PlanRequest
from takosumi.schemas.changes import DiscardRequest, Expected
from takosumi.schemas.dependencies import DependencyCreate, OutputMapping
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import SyncRequest
from takosumi.web.dashboard import capsule as tabs
from takosumi.web.dashboard import fetching
from takosumi.web.dashboard.frame import form_errors
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows import state
from takosumi.workflows.capsules import configure, delete, depend, rollback, update
from takosumi.workflows.dashboard.views import capsule_search
from takosumi.workflows.run_requests import plan
from takosumi.workflows.updates import sync

routes = router()


def _review(run: Run) -> Response:
    return redirect(f"/runs/{run.id}")


def _fetch(visit: Visit, id: str, ref: str | None = None) -> Run:
    if begun := visit.field("sync"):
        return visit.read(views.get, begun)
    capsule, request = (
        visit.read(capsules.get, id),
        SyncRequest(capsule_id=id, intent="manual_plan", ref=ref),
    )
    return visit.write(sync.request_sync, visit.s, capsule.source_id, request)


@routes.post("/capsules/{id}/fetch-and-plan")
async def fetch_and_plan(visit: Visit, id: str) -> Response:
    """A fetch that takes long, or fails, comes back to the page with a way to go on."""
    fetch: Run | None = None
    with form_errors(visit) as problems:
        fetch = await fetching.ended(visit, await run_in_threadpool(_fetch, visit, id))
        if fetch.status == "succeeded":
            return await run_in_threadpool(plan_capsule, visit, id)
    return await run_in_threadpool(tabs.overview_tab, visit, id, problems, fetch=fetch)


@routes.post("/capsules/{id}/plan")
def plan_capsule(
    visit: Visit, id: str, operation: Annotated[Literal["plan", "refresh"], Form()] = "plan"
) -> Response:
    with form_errors(visit) as problems:
        request = PlanRequest(operation=operation, deployed=bool(visit.field("deployed")))
        return _review(visit.write(plan.request_plan, visit.s, id, request))
    return tabs.overview_tab(visit, id, problems)


@routes.post("/capsules/{id}/drift-check")
def check_drift(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        return _review(visit.write(plan.request_drift_check, visit.s, id))
    return tabs.overview_tab(visit, id, problems)


@routes.post("/capsules/{id}/rollback")
def roll_back(visit: Visit, id: str) -> Response:
    snapshot_id = None
    with form_errors(visit) as problems:
        try:
            return _review(rollback.request_rollback(visit.s, visit.caller, visit.field("version")))
        except Conflict as refusal:
            snapshot_id = refusal.details.get("sourceSnapshotId")
            raise
    return tabs.history_tab(visit, id, problems, to_readopt=snapshot_id)


@routes.post("/capsules/{id}/auto-update")
def set_auto_update(visit: Visit, id: str, on: Annotated[bool, Form()]) -> Response:
    with form_errors(visit) as problems:
        visit.write(update.patch, visit.s, id, CapsulePatch(auto_update=on))
        return redirect(f"/capsules/{id}" if visit.field("resume") else f"/capsules/{id}/settings")
    return tabs.settings_tab(visit, id, problems)


@routes.post("/capsules/{id}/rename")
def rename(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        visit.write(update.patch, visit.s, id, CapsulePatch(name=visit.field("new_name").strip()))
        return redirect(f"/capsules/{id}/settings")
    return tabs.settings_tab(visit, id, problems)


@routes.post("/capsules/{id}/status")
def set_status(
    visit: Visit, id: str, to: Annotated[Literal["active", "disabled"], Form()]
) -> Response:
    with form_errors(visit) as problems:
        if to == "disabled" or visit.read(capsules.get, id).status == "disabled":
            visit.write(update.patch, visit.s, id, CapsulePatch(status=to))
        return redirect(f"/capsules/{id}")
    return tabs.settings_tab(visit, id, problems)


@routes.post("/capsules/{id}/reveal")
def reveal(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        found = state.reveal(visit.s, visit.caller, id, visit.field("name"))
        return tabs.overview_tab(visit, id, revealed=found)
    return tabs.overview_tab(visit, id, problems)


@routes.post("/capsules/{id}/discard-configuration")
def discard_configuration(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        request = DiscardRequest(expected=Expected(authority_guard=visit.field("guard")))
        visit.write(configure.discard, visit.s, id, request)
        return redirect(f"/capsules/{id}")
    return tabs.overview_tab(visit, id, problems)


@routes.post("/capsules/{id}/destroy")
async def destroy(visit: Visit, id: str) -> Response:
    name, snapshot_id = visit.field("name").strip(), None
    with form_errors(visit) as problems:
        if ref := visit.field("other_ref").strip():
            fetch = await run_in_threadpool(_fetch, visit, id, ref)
            snapshot_id = await fetching.snapshot_of(visit, fetch)
        made = await run_in_threadpool(visit.write, delete.delete, visit.s, id, name, snapshot_id)
        return _review(made.run) if made.run else redirect(f"/capsules/{id}")
    return await run_in_threadpool(tabs.settings_tab, visit, id, problems)


@routes.post("/capsules/{id}/dependencies")
def add_dependency(visit: Visit, id: str) -> Response:
    name, output, variable = (visit.field(n).strip() for n in ("producer", "output", "variable"))
    with form_errors(visit) as problems:
        workspace_id = visit.read(capsules.get, id).workspace_id
        producer = visit.read(capsule_search.named, workspace_id, name)
        mapping = OutputMapping.model_validate(
            {"from": output, "to": variable or output, "sensitive": "sensitive" in visit.form}
        )
        request = DependencyCreate(producer_capsule_id=producer.id, outputs={mapping.to: mapping})
        depend.add(visit.s, visit.caller, id, request)
        return redirect(f"/capsules/{id}/dependencies")
    return tabs.dependencies_tab(visit, id, problems)


@routes.post("/capsules/{id}/dependencies/remove")
def remove_dependency(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        capsule = visit.read(capsules.get, id)
        visit.write(depend.remove, visit.field("dependency"))
        return redirect(f"/capsules/{capsule.id}/dependencies")
    return tabs.dependencies_tab(visit, id, problems)
