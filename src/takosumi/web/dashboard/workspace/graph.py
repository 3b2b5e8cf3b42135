"""The dependency graph, and adding and removing a Dependency."""

from fastapi import Response

from takosumi.base.errors import Invalid
from takosumi.ledger.workspaces import names
from takosumi.schemas.dependencies import DependencyCreate
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.dashboard.workspace.graph_layout import draw
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.capsules import depend
from takosumi.workflows.dashboard.views import dependency_graph

routes = router()


def _graph(
    visit: Visit, place: WorkspaceContext, problems: FormErrors | None = None, q: str = ""
) -> Response:
    found = visit.read(dependency_graph.read, place.workspace.id, window(visit, 100), q.strip())
    drawing = draw((edge.producer_capsule_id, edge.consumer_capsule_id) for edge in found.edges)
    named = visit.read(names.of, drawing.boxes)
    return page(visit, place, "graph", problems, wiring=found, drawing=drawing, names=named)


@routes.get("/w/{handle}/graph")
def graph_page(visit: Visit, handle: str, q: str = "") -> Response:
    return _graph(visit, context_named(visit, handle), q=q)


@routes.post("/w/{handle}/graph/{id}/remove")
def remove_dependency(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(depend.remove, id)
        return redirect(f"{place.url}/graph?done=removed")
    return _graph(visit, place, problems)


def _mapping_form(
    visit: Visit,
    place: WorkspaceContext,
    producer: str,
    consumer: str,
    problems: FormErrors | None = None,
) -> Response:
    return page(
        visit,
        place,
        "dependency_mapping",
        problems,
        producer=producer,
        consumer=consumer,
        ends=visit.read(dependency_graph.ends, place.workspace.id, producer, consumer),
        names=visit.read(names.of, (producer, consumer)),
    )


@routes.get("/w/{handle}/graph/new")
def new_dependency_page(
    visit: Visit,
    handle: str,
    producer: str = "",
    consumer: str = "",
    producer_name: str = "",
    consumer_name: str = "",
) -> Response:
    place = context_named(visit, handle)
    if producer and consumer and producer != consumer:
        return _mapping_form(visit, place, producer, consumer)
    shared = visit.read(dependency_graph.shared_producers, place.workspace.id)
    return page(
        visit,
        place,
        "dependency_ends",
        producers=visit.read(dependency_graph.choices, place.workspace.id, producer_name),
        consumers=visit.read(dependency_graph.choices, place.workspace.id, consumer_name),
        most=dependency_graph.MOST_CHOICES,
        shared=shared,
        names=visit.read(names.of, shared),
    )


def _request(
    visit: Visit, producer: str, ends: dependency_graph.DependencyEnds
) -> DependencyCreate:
    chosen = {name: output for name in ends.variables if (output := visit.field(f"to.{name}"))}
    if not chosen and not visit.field("state"):
        raise Invalid("Choose an Output for at least one variable.")
    if any(map(ends.outputs.get, chosen.values())) and not visit.field("sensitive"):
        raise Invalid("A chosen Output is sensitive. Tick the box to pass it on all the same.")
    outputs = {
        name: {"from": output, "to": name, "sensitive": ends.outputs.get(output) or None}
        for name, output in chosen.items()
    }
    body = {"producerCapsuleId": producer, "outputs": outputs}
    if ends.state_variable is None:
        body |= {"mode": "published_output", "visibility": "cross_workspace"}
    elif visit.field("state"):
        body["mode"] = "remote_state"
    return DependencyCreate.model_validate(body)


@routes.post("/w/{handle}/graph/new")
def add_dependency(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    producer, consumer = visit.field("producer"), visit.field("consumer")
    with form_errors(visit) as problems:
        ends = visit.read(dependency_graph.ends, place.workspace.id, producer, consumer)
        depend.add(visit.s, visit.caller, consumer, _request(visit, producer, ends))
        return redirect(f"{place.url}/graph?done=added")
    return _mapping_form(visit, place, producer, consumer, problems)
