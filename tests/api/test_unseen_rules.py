"""The spec's rules that HTTP cannot see: how many statements, no writes, and broken storage."""

import pytest
import sqlalchemy as sa

from takosumi.base.ids import digest, new_id, now
from takosumi.ledger.tables.accounts import SessionRow
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, InstallPlanRow
from tests.support.api import key
from tests.support.repository import echo, variable


def token_of(inside, api, **rest):
    return inside.client(api.with_token(**rest).token)


def after_authentication(seen):
    assert "secret_digest =" in seen[0] and all(s.lstrip().startswith("SELECT") for s in seen)
    return seen[1:]


@pytest.fixture
def broken(inside):
    """Makes the database fail on statements that hold some words."""
    words = []

    def fail(connection, cursor, statement, *_):
        if any(word in statement for word in words):
            raise sa.exc.OperationalError(statement, None, ConnectionError())

    sa.event.listen(inside.database.engine, "before_cursor_execute", fail)
    yield words
    sa.event.remove(inside.database.engine, "before_cursor_execute", fail)


@pytest.mark.slow
def test_one_statement_reads_the_inventorys_count_anchor_and_page(inside):
    api = inside.api()
    ids = [api.with_token().record.id for _ in range(3)]
    cursor = api.get("/account/tokens/inventory.v1", limit=1).next_cursor

    with inside.statements() as seen:
        page = api.get("/account/tokens/inventory.v1", limit=1, cursor=cursor)

    assert len(after_authentication(seen)) == 1
    assert (page.total, page.tokens[0].token_id, page.truncated) == (3, ids[1], True)


def test_current_makes_one_membership_select_and_writes_nothing(inside, broken):
    api = inside.api()
    bound = token_of(inside, api, workspace_id=api.workspace.id)

    with inside.statements() as seen:
        bound.get("/account/tokens/current")
        inside.services.token_usage.wait()

    (membership,) = after_authentication(seen)
    assert "FROM members" in membership
    broken.append("FROM members")
    assert bound.refused(503, "GET", "/account/tokens/current").code == "verification_unavailable"


def test_a_secret_that_two_stores_know_stands_for_nobody(inside):
    api = inside.api()
    pat = token_of(inside, api)
    with inside.database.write() as db:
        twin = {"secret_digest": digest(pat.token.encode()), "expires_at": now().replace(year=2999)}
        db.insert(SessionRow, id=new_id("ses"), account_id=api.workspace.ownerUserId, **twin)

    assert pat.refused(401, "GET", "/account/tokens/current").code == "invalid_token"


def test_workspace_reads_count_only_when_asked_and_the_view_writes_nothing(inside):
    api = inside.api()
    pat = token_of(inside, api)

    with inside.statements() as seen:
        assert pat.get("/views/workspaces.v1").total == 1
        inside.services.token_usage.wait()
    after_authentication(seen)

    api.get("/workspaces")
    for total, counts in ("false", 0), ("true", 1):
        with inside.statements() as seen:
            api.get("/workspaces", includeTotal=total)
        assert sum("count(" in statement for statement in seen) == counts


@pytest.mark.slow
def test_an_unconfirmed_step_answers_202_and_variables_leave_with_the_commit(
    inside, repository, broken
):
    api = inside.api()
    body = api.install_body(repository(variable("a") + echo()), variables={"a": "private-value"})
    plan = api.post(f"{api.home}/install-plans", body, headers=key()).installPlan
    step = f"/install-plans/{plan.id}/reconcile"
    inside.work(api)
    while api.post(step).installPlan.phase != "creating_capsule":
        pass

    broken.append("INSERT INTO runs")
    assert api.post(step, status=202).nextAction == "reconcile"
    (row,) = inside.rows(InstallPlanRow, id=plan.id)
    assert b"private-value" not in row.sealed_variables and "private-value" not in str(row.request)
    assert inside.rows(CapsuleRow, workspace_id=api.workspace.id) == []
    broken.clear()

    capsule = api.capsule(api.post(step, status=200).installPlan.capsuleId)
    assert inside.rows(InstallPlanRow, id=plan.id)[0].sealed_variables is None

    route = f"/capsules/{capsule.id}/configuration-plans"
    for table, id, change, reason in (
        (
            ConfigRow,
            capsule.installConfigId,
            {"variable_contract": "other"},
            "variable_contract_mismatch",
        ),
        (CapsuleRow, capsule.id, {"status": "disabled"}, "capsule_disabled"),
    ):
        with inside.database.write() as db:
            db.update(table, id, **change)
        assert (
            api.refused(409, "POST", route, api.change_body(capsule), headers=key()).details.reason
            == reason
        )
