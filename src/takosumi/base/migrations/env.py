from typing import Any, Literal

from alembic import context

from takosumi.base.tables import Choice, Json, Table, Timestamp


def is_ours(name: str | None, kind: str, parents: Any) -> bool:
    """On SQLite, DBOS keeps its tables beside ours."""
    return kind != "table" or name in Table.metadata.tables


def render(kind: str, item: Any, autogenerate: Any) -> str | Literal[False]:
    """A migration names plain SQL types, so that it never changes with our code."""
    plain = {Json: "sa.Text()", Choice: "sa.Text()", Timestamp: "sa.DateTime(timezone=True)"}
    return plain.get(type(item)) or False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Table.metadata,
    include_name=is_ours,
    render_item=render,
    render_as_batch=True,
)
context.run_migrations()
