"""What both audit trails can be narrowed by."""

from collections.abc import Iterator

import sqlalchemy as sa

from takosumi.ledger.tables.activity import AccountEventRow, ActivityRow
from takosumi.schemas.activity import ActivityFilter


def of(
    table: type[ActivityRow] | type[AccountEventRow], wanted: ActivityFilter
) -> Iterator[sa.ColumnElement[bool]]:
    if action := (wanted.action or "").removesuffix("*").removesuffix("."):
        is_whole = "." in action
        yield (
            table.action == action
            if is_whole
            else table.action.startswith(f"{action}.", autoescape=True)
        )
    if wanted.since:
        yield table.created_at >= wanted.since
    if wanted.until:
        yield table.created_at < wanted.until
