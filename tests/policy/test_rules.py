import json
from pathlib import Path

import pytest

from takosumi.runner.masking import Masker
from takosumi.runner.rules import fields
from takosumi.runner.rules.evaluate import compile_errors, findings
from takosumi.runner.rules.subject import resources_of
from takosumi.runner.tofu.plan import read_plan
from takosumi.schemas import codec
from takosumi.schemas.rules import ApprovalRule, PolicyRule
from takosumi.workflows.policy_rules import stock_rules
from tests.support.repository import thing, variable


def rule(name, when, effect="deny", **rest):
    return {"name": name, "when": when, "effect": effect, "message": f"No {name}."} | rest


def change(address, actions, after=None, **marks):
    kind, name = address.split(".")
    facts = {"actions": actions.split(), "before": {}, "after": after} | marks
    return {"address": address, "mode": "managed", "type": kind, "name": name, "change": facts}


def subject(*changes):
    plan = read_plan(json.dumps({"resource_changes": changes}).encode())
    destroyed = sum("delete" in item["change"]["actions"] for item in changes)
    about = {"operation": "plan", "destroy": destroyed}
    resources = resources_of(plan, Masker.of_texts(["a-known-secret"]))
    return codec.dumps({"capsule": {}, "plan": about, "resources": resources})


def judged(rules, *changes, **options):
    rules = [PolicyRule.model_validate(item) for item in rules]
    return {item.rule: item for item in findings(rules, subject(*changes), **options)}


def test_the_stock_rules_name_exactly_what_offends():
    found = judged(
        stock_rules().rules,
        change("aws_db_instance.replaced", "delete create", {}),
        change("aws_db_instance.resized", "update", {"tags": {"owner": "a"}}),
        change("x.bare", "create", {"tags": None}),
        change("x.other", "create", {"tags": {"team": "a"}}),
        change("x.computed", "create", {}, after_unknown={"tags": True}),
        change("x.later", "create", {"tags": {}}, after_unknown={"tags": {"owner": True}}),
        change("x.defaults", "create", {"tags": None, "tags_all": {"owner": "a"}}),
        change("x.untaggable", "create", {"size": 1}),
        *(change(f"x.gone{n}", "delete") for n in range(110)),
    )

    assert not any(item.error for item in found.values())
    assert found["protect-databases"].addresses == ["aws_db_instance.replaced"]
    assert found["require-tags"].addresses == ["x.bare", "x.other", "x.computed"]
    assert (len(found["cap-deletions"].addresses), found["cap-deletions"].more) == (100, 11)
    assert judged(stock_rules().rules, *(change(f"x.gone{n}", "delete") for n in range(10))) == {}


def test_a_rule_that_cannot_be_evaluated_denies_and_no_rule_reads_a_secret():
    after = {"acl": "hunter2", "ids": ["a", None], "url": "x/a-known-secret", "size": 1.5}
    marks = {"after_sensitive": {"acl": True}, "after_unknown": {"ids": [False, True], "id": True}}
    broken = [
        *(
            rule(name, f"resource.after.{name} == 'no'", "warn")
            for name in ("acl", "ids", "url", "id")
        ),
        rule("text", "resource.type", "warn"),
        rule("strangers", "['x.elsewhere']", "warn", scope="plan"),
        rule("function", "nope(1)", "warn", scope="plan"),
    ]
    sound = [rule("size", "resource.after.size > 1", "warn"), rule("quiet", "false")]

    found = judged(broken + sound, change("x.it", "create", after, **marks))

    assert found.pop("size").effect == "warn"
    assert list(found) == [item["name"] for item in broken]
    assert all(item.effect == "deny" and item.error for item in found.values())
    assert b"hunter2" not in subject(change("x.it", "create", after, **marks))


@pytest.mark.slow
@pytest.mark.parametrize("macro", ["all", "map"])
def test_a_rule_that_would_take_the_whole_machine_is_stopped_and_denies(macro):
    when = "true"
    for depth in range(12):
        when = f"[0,1,2,3,4,5,6,7,8,9].{macro}(v{depth}, {when})"

    found = judged([rule("greedy", when, "warn", scope="plan")], seconds=2)

    assert found["greedy"].effect == "deny" and "need more than" in found["greedy"].error


def test_typing_errors_are_found_before_a_rule_is_saved():
    wrong = {
        "cut": "resource.type == ",
        "scope": "size(resources) > 1",
        "name": "resorce.type == 'x'",
        "function": "false && resource.name.lowerAscii() == 'x'",
    }
    sound = "[1].all(n, type(n) == int) && timestamp('2030-01-04T00:00:00Z').getDayOfWeek() == 5"
    rules = [rule(*item) for item in (wrong | {"sound": sound}).items()]

    found = compile_errors([*stock_rules().rules, *map(PolicyRule.model_validate, rules)])

    assert list(found) == list(wrong) and "1:18" in found["cut"]
    assert judged(rules[-1:], change("x.it", "create"))["sound"].error is None


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ("resource.typ == 'x'", "no field `typ`. Its fields are address, module, type"),
        ("has(capsule['env'].x)", "no field `env`"),
        ("plan.changes.delete > 0", "plan.changes has no field `delete`"),
        ("resource.type.name == 'x'", "resource.type is text"),
        ("true && !('destroy' == (resource.action))", "Its values are delete, replace"),
        ("plan.operation in ['plan', \"apply\"]", "never has `apply`"),
        ("'replace' in resource.actions", "never has `replace`"),
        ("resource.actions == ['destroy']", "never has `destroy`"),
        ("resource.actions == 'delete'", "compared with text where it gives a list"),
        ("plan.destroy != '0'", "a number"),
        ("resources.filter(r, true).exists(s, s.actions.exists(a, a == 'x'))", "never has `x`"),
        ("'x' in resources.map(r, r.mode)", "never has `x`"),
        ("resources[0].typ == 1", "no field `typ`"),
        ("plan.operation == 'state_edit' && plan.changes['import'] > 1.5e3", None),
        ("resource.after.plan.typ == 'resource.typ' // resource.typ", None),
        ("resource.after.rules.exists(plan, plan.tier == 1) && plan.add == 1u", None),
        ("resource.action + 'd' == 'deleted' || resource.action == 'de' + 'lete'", None),
        ("{'a': r'\\', 'b': '''it's plan.x'''}.a == (true ? 'x' : resource.action)", None),
        ("resource.action == '\\x64elete' || size(resource.actions) == 2", None),
        ("(" * 900 + "true" + ")" * 900, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_field_or_value_that_cannot_be_is_named_with_the_real_ones(when, said):
    found = fields.fault(PolicyRule.model_validate(rule("it", when)))

    assert said in found if said else found is None


def test_a_rule_can_tell_that_a_deleted_resource_hides_a_value():
    marks = {"before": {"tags": {"keep": "yes"}}, "before_sensitive": {"tags": True}}

    found = judged([rule("keep", "'tags' in resource.hidden")], change("x.it", "delete", **marks))

    assert (found["keep"].addresses, found["keep"].error) == (["x.it"], None)


def test_only_a_star_is_a_pattern_and_unseen_spaces_do_not_count():
    names = ["production", " Production ", "production-2", "eu?", "eu1", "[a]", "a"]

    covers = ApprovalRule(environments=["production", "eu?", "[a]"]).covers

    assert list(filter(covers, names)) == ["production", " Production ", "eu?", "[a]"]


@pytest.mark.slow
def test_an_admin_can_be_kept_from_choosing_an_environment_without_rules(server, api, repository):
    live = api.connect({"WORD": "the-word-of-production"})
    page = Path(__file__).parents[2].joinpath("docs/rules.md").read_text()
    example = page.partition("## Closing")[2].partition("```json")[2].partition("```")[0]
    api.set_policy(**json.loads(example.replace("conn_…", live.id)))
    admin, code = (
        server.member(api, "admin"),
        repository(variable("word", default='""') + thing("a")),
    )
    api.install(code, name="first")  # only an operator may add a Source on this machine
    secret = {"word": {"connectionId": live.id, "key": "WORD"}}

    def denials(environment, **options):
        plan = admin.try_install(code, capsule={"environment": environment}, **options)
        return [item.rule for item in api.run(plan.planRunId).get("policyFindings", [])]

    assert denials("live") == ["known-environments"]
    assert denials("staging", secretVariables=secret) == ["production-keys"]
    assert denials("production", secretVariables=secret) == []


@pytest.mark.slow
def test_rules_warn_hold_and_deny_real_plans_and_can_be_tried_on_past_ones(
    api, repository, cli, tmp_path
):
    secret = variable("secret", default='"hunter2-hunter2"', sensitive="true")
    code = repository(secret + thing("a", '"big"') + thing("b", "var.secret"))
    refusal = api.refused(400, "PATCH", api.home, {"policy": {"rules": [rule("cut", "1 +")]}})
    assert '"cut"' in refusal.message
    big = rule("big", "resource.name == 'a' && resource.after.input == 'big'", "require_approval")
    busy = rule("busy", "plan.add > 1 && capsule.name == 'app'", "warn", scope="plan")
    api.set_policy(rules=[big, busy, rule("elsewhere", "true", environments=["dev"])])

    run = api.install(code)
    assert (run.status, run.policyStatus, run.review.reasons) == (
        "waiting_approval",
        "warn",
        ["rule"],
    )
    assert [(f.rule, f.get("addresses")) for f in run.policyFindings] == [
        ("big", ["terraform_data.a"]),
        ("busy", None),
    ]

    prying = {"rules": [rule("pry", "resource.after.input.startsWith('hunter')")]}
    (tmp_path / "policy.json").write_bytes(json.dumps(prying).encode("utf-8-sig"))
    tried = cli("policy", "test", "app", tmp_path / "policy.json", code=1)
    assert "could not be evaluated" in tried.out and "terraform_data.b" in tried.out

    api.post(f"/runs/{run.id}/approve")
    api.set_policy(rules=[big | {"effect": "deny"}])
    assert api.refused(409, "POST", f"/runs/{run.id}/apply").details.reason == "policy_changed"
    assert (
        "Denied by big: No big. (terraform_data.a)" in cli("plan", "app", "--no-sync", code=1).out
    )
    denied = api.runs(api.capsule(run.capsuleId))[0]
    assert (denied.status, denied.errorCode) == ("failed", "policy_denied")
    assert api.refused(409, "POST", f"/runs/{denied.id}/apply").details.reason == "policy_denied"
    assert len(api.diff(denied).resources) == 2 and "hunter2" not in "".join(api.seen)


def test_a_stock_rule_is_added_and_removed_by_name(api, cli):
    cli("policy", "add", "cap-deletions", "--effect", "warn", "-e", "prod")
    (saved,) = cli("policy", "show").json.rules
    assert (saved.effect, saved.environments) == ("warn", ["prod"])
    assert "policy stock" in cli("policy", "add", "nope", code=1).err
    cli("policy", "remove", "cap-deletions")
    assert cli("policy", "show").json.rules == []
