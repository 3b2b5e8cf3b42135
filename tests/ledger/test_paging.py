import base64
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from takosumi.base.errors import Refusal
from takosumi.base.ids import new_id
from takosumi.base.paging import Window, decode_cursor, encode_cursor, page
from takosumi.ledger.tables.workspaces import ProjectRow
from takosumi.ledger.workspaces import projects, trail
from takosumi.schemas import codec
from takosumi.schemas.activity import ActivityFilter
from takosumi.schemas.workspaces import ProjectCreate
from tests.support.ledger import Team

START = datetime(2030, 1, 1, tzinfo=UTC)
moments = st.datetimes(timezones=st.just(UTC)).map(
    lambda moment: moment.replace(microsecond=moment.microsecond // 1000 * 1000)
)


@settings(max_examples=20)
@given(st.lists(st.sampled_from([0, 1, 999, 1000]), max_size=9), st.integers(1, 4), st.booleans())
def test_pages_hold_each_row_once_and_in_order_also_when_times_tie(
    database, offsets, limit, descending
):
    team, rows = Team(database), []
    with database.write() as db:
        for number, offset in enumerate(offsets):
            facts = dict(ProjectCreate(name="Paged", slug=str(number)), workspace_id=team.id)
            at = START + timedelta(milliseconds=offset)
            rows.append(db.insert(ProjectRow, id=new_id("prj"), created_at=at, **facts))
        where = ProjectRow.workspace_id == team.id, ProjectRow.name == "Paged"

        seen, cursor = page(db, ProjectRow, Window(limit), *where, descending=descending)
        while cursor:
            assert len(seen) % limit == 0
            more, cursor = page(
                db, ProjectRow, Window(limit, cursor), *where, descending=descending
            )
            assert more
            seen += more

    assert seen == sorted(rows, key=lambda row: (row.created_at, row.id), reverse=descending)


def test_new_events_do_not_shift_the_next_page(team):
    def add(slug):
        return team.do(projects.create, team.owner, team.id, ProjectCreate(name=slug, slug=slug)).id

    def page(window):
        return team.do(trail.list_events, team.owner, team.id, window, ActivityFilter())

    older, newer = add("a"), add("b")
    first = page(Window(1))
    add("c")
    second = page(Window(1, first.next_cursor))

    assert [event.target_id for event in first.events + second.events] == [newer, older]


@given(moments, st.text(st.characters(categories=["L", "N", "P"])))
def test_a_cursor_names_its_row_and_fits_only_its_own_list(moment, id):
    cursor = encode_cursor("runs+", moment, id)

    assert decode_cursor("runs+", cursor) == (moment, id)
    with pytest.raises(Refusal):
        decode_cursor("runs-", cursor)


def forged(*parts):
    return base64.urlsafe_b64encode(codec.dumps(parts)).decode().rstrip("=")


@given(st.text())
@example(forged("runs+", "2030-01-01T00:00:00.000Z", "\0"))
@example(forged("runs+", "2030-01-01T00:00:00.000Z", 1))
@example(forged("runs+", "0001-01-01T00:00:00.000+23:00", "id"))
@example(forged("runs+", "2030-01-01", "id"))
@example(forged("runs+", None, "id"))
@example(forged("runs+"))
def test_anything_else_is_refused_as_a_cursor(text):
    with pytest.raises(Refusal, match="Start again without one"):
        decode_cursor("runs+", text)
