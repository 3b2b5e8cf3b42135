"""A Capsule's tabs. `capsule_actions` takes their forms."""

from typing import Annotated, Any

from fastapi import Query, Response

from takosumi.base.paging import Window
from takosumi.ledger import consumed, dependencies, interfaces
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import views
from takosumi.ledger.state import outputs
from takosumi.secrecy import REDACTED
from takosumi.web.dashboard.frame import FormErrors, context_of, show
from takosumi.web.dashboard.interfaces import list_context
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows import state
from takosumi.workflows.configuration import workload_identity
from takosumi.workflows.dashboard.views import capsule_overview, capsule_search, history

routes = router()
Number = Annotated[int, Query(ge=0, lt=2**31)]
_PAGE, _LONG_PAGE = 30, 200


def _tab(
    visit: Visit,
    now: capsule_overview.CapsuleOverview,
    tab: str,
    problems: FormErrors | None = None,
    **context: Any,
) -> Response:
    problems = FormErrors() if problems is None else problems
    return show(
        visit,
        context_of(visit, now.capsule.workspace_id),
        f"capsule/{tab}.html",
        status=problems.status,
        now=now,
        capsule=now.capsule,
        url=f"/capsules/{now.capsule.id}",
        problems=problems,
        typed=visit.form,
        **context,
    )


def overview_tab(
    visit: Visit, id: str, problems: FormErrors | None = None, **more: Any
) -> Response:
    now = visit.read(capsule_overview.read, id)
    return _tab(
        visit,
        now,
        "overview",
        problems,
        output=visit.read(outputs.current, visit.s.vault, id),
        config=visit.read(configs.get, visit.s.vault, now.capsule.install_config_id),
        runs=visit.read(views.of_capsule, id, Window(5)).runs,
        redacted=REDACTED,
        **more,
    )


def history_tab(
    visit: Visit,
    id: str,
    problems: FormErrors | None = None,
    cursor: str | None = None,
    **more: Any,
) -> Response:
    entries, following = visit.read(history.entries, id, Window(_PAGE, cursor))
    now = visit.read(capsule_overview.read, id)
    return _tab(visit, now, "history", problems, entries=entries, cursor=following, **more)


def dependencies_tab(visit: Visit, id: str, problems: FormErrors | None = None) -> Response:
    now, edges = (
        visit.read(capsule_overview.read, id),
        visit.read(dependencies.list_dependencies, id),
    )
    workspace_id, consumers = now.capsule.workspace_id, edges.as_producer[:_LONG_PAGE]
    ids = [edge.producer_capsule_id for edge in edges.as_consumer]
    ids += [edge.consumer_capsule_id for edge in consumers]
    return _tab(
        visit,
        now,
        "dependencies",
        problems,
        producers=edges.as_consumer,
        consumers=consumers,
        consumer_count=len(edges.as_producer),
        named=visit.read(capsule_search.by_id, workspace_id, ids),
        suggested=visit.read(capsule_search.search, workspace_id, capsule_search.Search()).capsules,
    )


def settings_tab(visit: Visit, id: str, problems: FormErrors | None = None) -> Response:
    now = visit.read(capsule_overview.read, id)
    config = visit.read(configs.get, visit.s.vault, now.capsule.install_config_id)
    identity = visit.read(workload_identity.describe, visit.s, id)
    return _tab(visit, now, "settings", problems, config=config, identity=identity)


@routes.get("/capsules/{id}")
def capsule_page(visit: Visit, id: str) -> Response:
    return overview_tab(visit, id)


@routes.get("/capsules/{id}/resources")
def capsule_resources(visit: Visit, id: str, q: str = "", start: Number = 0) -> Response:
    inventory = state.inventory(visit.s, visit.caller, id)
    resources = inventory.resources if inventory else []
    found = [item for item in resources if q.strip().lower() in item.address.lower()]
    paging: dict[str, Any] = {"found": found, "start": start, "size": _LONG_PAGE}
    return _tab(
        visit, visit.read(capsule_overview.read, id), "resources", every=resources, q=q, **paging
    )


@routes.get("/capsules/{id}/runs")
def capsule_runs(visit: Visit, id: str, cursor: str | None = None) -> Response:
    now = visit.read(capsule_overview.read, id)
    return _tab(visit, now, "runs", page=visit.read(views.of_capsule, id, Window(_PAGE, cursor)))


@routes.get("/capsules/{id}/history")
def capsule_history(visit: Visit, id: str, cursor: str | None = None) -> Response:
    return history_tab(visit, id, cursor=cursor)


@routes.get("/capsules/{id}/compare")
def capsule_difference(
    visit: Visit, id: str, first: Number, second: Number, start: Number = 0
) -> Response:
    difference = history.compare(visit.s, visit.caller, id, first, second)
    shown: dict[str, Any] = {"first": first, "second": second, "start": start, "size": _PAGE}
    return _tab(
        visit, visit.read(capsule_overview.read, id), "compare", difference=difference, **shown
    )


@routes.get("/capsules/{id}/interfaces")
def capsule_interfaces(visit: Visit, id: str, cursor: str | None = None) -> Response:
    now, its = visit.read(capsule_overview.read, id), interfaces.Filter(owner_id=id)
    offered = list_context(visit, now.capsule.workspace_id, its, cursor)
    return _tab(visit, now, "interfaces", consumed=visit.read(consumed.of_capsule, id), **offered)


@routes.get("/capsules/{id}/dependencies")
def capsule_dependencies(visit: Visit, id: str) -> Response:
    return dependencies_tab(visit, id)


@routes.get("/capsules/{id}/settings")
def capsule_settings(visit: Visit, id: str) -> Response:
    return settings_tab(visit, id)
