"""Changes flow down Dependencies in order, by auto-update and in RunGroups."""

import pytest

from tests.support.api import key
from tests.support.repository import echo, output, shell, thing, variable


def stack(version, *takes, more=""):
    text = "".join(f"({{{name}}})".replace("{", "${var.") for name in takes)
    return "".join(map(variable, takes)) + echo(f'"{version}{text}"') + more


def takes(producer, to, name="it", **mapping):
    return {"producerCapsuleId": producer.id, "outputs": {to: {"from": name, "to": to} | mapping}}


def chain(team, repository, auto):
    files = {"net": stack("n1"), "db": stack("d1", "net"), "app": stack("a1", "db")}
    code = repository({f"{name}/main.tf": text for name, text in files.items()})
    net = team.deploy(code, "net", auto, modulePath="net")
    db = team.deploy(code, "db", auto, modulePath="db", dependencies=[takes(net, "net")])
    app = team.deploy(code, "app", auto, modulePath="app", dependencies=[takes(db, "db")])
    return code, net, db, app


@pytest.mark.slow
def test_one_commit_to_both_ends_is_applied_from_the_producer_down(team, repository):
    code, net, db, app = chain(team, repository, auto=True)

    team.push(code, net, {"net/main.tf": stack("n2"), "app/main.tf": stack("a2", "db")})
    assert [team.stands(it)[1] for it in (net, db, app)] == ["planning", *["producer_updating"] * 2]
    team.work()

    assert team.api.outputs(app) == {"it": "a2(d1(n2))"}
    assert [len(team.api.runs(it)) for it in (net, db, app)] == [2, 2, 2]
    assert {team.stands(it) for it in (net, db, app)} == {("active", None)}


@pytest.mark.slow
def test_a_failed_producer_holds_back_all_below_it_until_it_is_mended(team, repository):
    code, net, db, app = chain(team, repository, auto=True)

    team.push(code, net, {"net/main.tf": echo('file("gone")'), "app/main.tf": stack("a2", "db")})
    team.work()

    for held in (db, app):
        condition = team.api.capsule(held.id).condition
        assert (condition.reason, condition.producerCapsuleId) == ("producer_blocked", net.id)
        assert len(team.api.runs(held)) == 1
    team.push(code, net, {"net/main.tf": stack("n1")})
    team.work()
    assert team.api.outputs(app) == {"it": "a2(d1(n1))"} and team.stands(db) == ("active", None)


@pytest.mark.slow
def test_a_paused_consumer_is_up_to_date_until_its_failed_producer_gives_something_new(
    team, repository
):
    code, net, db, app = chain(team, repository, auto=True)
    back = team.api.post(f"/state-versions/{db.currentStateVersionId}/rollback-plan").run
    team.apply(team.step(back))

    team.push(code, net, {"net/main.tf": echo('file("gone")')})
    team.work()
    assert [team.stands(it) for it in (db, app)] == [
        ("active", None),
        ("active", "producer_blocked"),
    ]

    team.push(code, net, {"net/main.tf": stack("n2")})
    team.work()
    assert team.stands(db) == ("stale", "auto_update_paused")
    assert team.stands(app) == ("active", "producer_behind")


@pytest.mark.parametrize(
    "broken",
    [echo('file("gone")'), stack("n2", more=thing("bad", "1", shell("false")))],
    ids=["plan", "apply"],
)
@pytest.mark.slow
def test_a_group_holds_the_consumers_of_a_failed_producer_and_then_goes_on(
    team, repository, broken
):
    code, net, db, app = chain(team, repository, auto=False)
    team.push(code, net, {"net/main.tf": broken, "app/main.tf": stack("a2", "db")})
    route = f"/run-groups/{team.api.post(f'{team.api.home}/plan-update').runGroup.id}"
    team.work()
    first, _, last = team.api.get(route).runs
    assert (team.apply(first) if first.status == "succeeded" else first).status == "failed"

    def is_held():
        return (
            team.api.refused(409, "POST", f"/runs/{last.id}/apply").details.reason
            == "producer_failed"
        )

    assert is_held() and team.stands(app) == ("stale", "producer_blocked")
    code.commit({"net/main.tf": stack("n3")})
    team.sync(net, "manual_plan")
    fix = team.plan(net)
    assert is_held() and team.api.get(route).runs[0].id == fix.id
    for place in range(3):
        team.work()
        team.apply(team.api.get(route).runs[place])

    assert team.api.get(route).runGroup.status == "succeeded"
    assert team.api.outputs(app) == {"it": "a2(d1(n3))"}
    assert {team.stands(it) for it in (net, db, app)} == {("active", None)}
    assert "runGroupId" not in team.plan(app)


@pytest.mark.slow
def test_a_null_output_is_passed_on_and_an_optional_one_flows_once_it_is_there(team, repository):
    code = repository(output("it", "null"))
    producer = team.deploy(code, "producer")
    module = variable("needed", default='"default"') + variable("spare", default='"default"')
    module += output("seen", "jsonencode([var.needed, var.spare])")
    needs = [takes(producer, "needed", type="string"), takes(producer, "spare", required=False)]
    consumer = team.deploy(repository(module), dependencies=needs)
    assert team.api.outputs(consumer) == {"seen": '[null,"default"]'}

    team.push(code, producer, {"main.tf": output("it", '"now"')})
    team.work()

    assert team.api.outputs(consumer) == {"seen": '["now","now"]'}


@pytest.mark.slow
def test_a_dependency_that_could_never_work_is_refused_when_it_is_made(team, repository):
    secret = output("password", 'strrev("terces-a-si-siht")', sensitive="true")
    offering = repository(echo() + secret)
    producer = team.deploy(offering, "producer", auto=False)
    module = variable("plain", default=1) + variable("hidden", default=1, sensitive="true")
    code = repository(module)
    consumer = team.deploy(code, auto=False)
    route = f"/capsules/{consumer.id}/dependencies"

    for need, cause in [
        (takes(producer, "plain", "typo"), 'no Output "typo". It has: it, password.'),
        (takes(producer, "later"), 'no variable "later"'),
        (takes(producer, "plain", "password", sensitive=True), "`sensitive = true`"),
        (takes(producer, "hidden", "password"), "--sensitive"),
    ]:
        assert cause in team.api.refused(409, "POST", route, need).message
        body = team.api.install_body(code, name="new", dependencies=[need])
        begun = team.api.post(f"{team.api.home}/install-plans", body, headers=key())
        assert cause in team.inside.finish(team.api, begun).diagnostic.message
    assert team.api.get(route).asConsumer == []

    team.push(offering, producer, {"more.tf": output("typo", 1)})
    team.push(code, consumer, {"more.tf": variable("later")})
    team.api.post(route, takes(producer, "later", "typo"), 201)
    assert team.stands(consumer) == ("stale", "dependency_outputs_unavailable")


@pytest.mark.parametrize("spoilt_by", ["inputs", "code"])
@pytest.mark.slow
def test_a_group_ends_well_when_what_it_was_made_for_is_taken_back(team, repository, spoilt_by):
    code, net, db, _ = chain(team, repository, auto=False)
    if spoilt_by == "inputs":
        team.push(code, net, {"net/main.tf": stack("n2")})
        team.apply(team.plan(net))
    undone = {"net/main.tf": stack("n1")}
    team.push(code, net, undone if spoilt_by == "inputs" else {"net/main.tf": echo('file("gone")')})
    route = f"/run-groups/{team.api.post(f'{team.api.home}/plan-update').runGroup.id}"
    team.work()

    if spoilt_by == "inputs":
        team.apply(team.api.get(route).runs[0])
    else:
        team.push(code, net, undone)
    team.work()

    group = team.api.get(route)
    assert group.runGroup.status == "succeeded" and not group.runs[1].hasChanges
    assert {team.stands(it) for it in (net, db)} == {("active", None)}


@pytest.mark.slow
def test_an_update_leaves_out_a_consumer_that_a_rollback_has_paused(team, repository):
    code, net, db, app = chain(team, repository, auto=True)
    team.push(code, net, {"app/main.tf": stack("a2", "db")})
    team.work()
    team.apply(
        team.step(team.api.post(f"/state-versions/{app.currentStateVersionId}/rollback-plan").run)
    )
    team.sync(net, "manual_plan")
    team.api.refused(409, "POST", f"{team.api.home}/plan-update")

    code.commit({"db/main.tf": stack("d2", "net")})
    team.sync(net, "manual_plan")

    assert [run.capsuleId for run in team.api.post(f"{team.api.home}/plan-update").runs] == [db.id]
