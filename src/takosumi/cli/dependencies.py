"""`takosumi dependency`."""

from typing import Annotated

import typer

from takosumi.cli import terminal, values
from takosumi.cli.session import CapsuleName, Session, command, pick
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas.dependencies import (
    Dependency,
    DependencyCreate,
    OutputMapping,
)

app = typer.Typer(help="Feed one Capsule's Outputs to another.", no_args_is_help=True)

_FORM = "VARIABLE=CAPSULE.OUTPUT"
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar=_FORM, help="Set a variable from another Capsule's Output."),
]


def read_inputs(
    session: Session, workspace_id: str, given: list[str] | None, *, sensitive: bool = False
) -> list[DependencyCreate]:
    """One Dependency for each producer. A producer in another Workspace is named by its id."""
    by_producer: dict[str, dict[str, OutputMapping]] = {}
    for variable, place in values.pairs("--input", given).items():
        producer, _, output = place.rpartition(".")
        if not producer:
            raise Stop(f"An input is written {_FORM}.", Exit.USAGE)
        mapping = {"from": output, "to": variable, "sensitive": sensitive or None}
        by_producer.setdefault(producer, {})[variable] = OutputMapping.model_validate(mapping)
    received = (s for s in session.api.shares(workspace_id) if s.to_workspace_id == workspace_id)
    foreign = {share.producer_capsule_id for share in received} if by_producer else set()
    home = Session(workspace_id, False, session.api)
    return [
        DependencyCreate(
            producer_capsule_id=name,
            outputs=outputs,
            mode="published_output",
            visibility="cross_workspace",
        )
        if name in foreign
        else DependencyCreate(producer_capsule_id=home.capsule(name).id, outputs=outputs)
        for name, outputs in by_producer.items()
    ]


@command(app)
def add(
    session: Session,
    capsule: CapsuleName,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar=f"[{_FORM}]...", help="A variable, and the Output that sets it."),
    ] = None,
    state_of: Annotated[
        str | None, typer.Option(metavar="CAPSULE", help="For a terraform_remote_state block.")
    ] = None,
    sensitive: Annotated[bool, typer.Option("--sensitive", help="Take sensitive Outputs.")] = False,
) -> None:
    """Set a Capsule's variables from other Capsules' Outputs."""
    consumer = session.capsule(capsule)
    wanted = read_inputs(session, consumer.workspace_id, inputs, sensitive=sensitive)
    if state_of:
        producer_id = session.capsule(state_of).id
        wanted.append(
            DependencyCreate(
                producer_capsule_id=producer_id, mode="remote_state", sensitive=sensitive or None
            )
        )
    if not wanted:
        raise Stop(f"Give at least one {_FORM}, or --state-of.", Exit.USAGE)
    made = [session.api.add_dependency(consumer.id, request) for request in wanted]
    session.show(made, f"Added. To take the values: takosumi apply {session.name_of(consumer)}")


@command(app, "list")
def list_dependencies(session: Session) -> None:
    """Show the Workspace's dependency graph."""
    graph = session.api.graph(session.workspace.id)
    if session.as_json:
        return terminal.print_json(graph)
    names = {node.capsule_id: f"{node.name}@{node.environment}" for node in graph.nodes}
    return session.table(
        graph.edges,
        {
            "PRODUCER": lambda e: names.get(e.producer_capsule_id, e.producer_capsule_id),
            "CONSUMER": lambda e: names.get(e.consumer_capsule_id),
            "PASSES": lambda e: (
                ", ".join(f"{m.output} -> {m.to}" for m in e.outputs.values()) or "its state"
            ),
            "ID": lambda e: e.id,
        },
        "No Capsule depends on another.",
    )


@command(app)
def remove(
    session: Session,
    id: Annotated[str, typer.Argument(help="From `dependency list`, or else the consumer.")],
    which: Annotated[
        str | None, typer.Argument(metavar="[VARIABLE|PRODUCER]", help="After a consumer.")
    ] = None,
) -> None:
    """Remove a Dependency."""
    if not id.startswith("dep_"):
        consumer = session.capsule(id)
        names = session.full_names(consumer.workspace_id)

        def words(edge: Dependency) -> list[str]:
            producer = names.get(edge.producer_capsule_id, edge.producer_capsule_id)
            return [*(it.to for it in edge.outputs.values()), producer, producer.partition("@")[0]]

        edges = session.api.dependencies(consumer.id).as_consumer
        found = [edge for edge in edges if which is None or which in words(edge)]
        hint = "`takosumi dependency list` lists them."
        id = pick("Dependency", which or id, found, lambda edge: words(edge)[0], hint).id
    session.api.remove_dependency(id)
    session.show({"removed": id}, "Removed. Its variables take their configured values again.")
