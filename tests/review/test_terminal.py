"""How each kind of change reads."""

import json
from decimal import Decimal

import pytest

from takosumi.runner.masking import Masker
from tests.support.plans import diff_of, planned, printed


def rule(port, *blocks, **rest):
    facts = {"from_port": port, "to_port": port, "protocol": "tcp", "description": ""}
    return {"cidr_blocks": list(blocks), "self": False} | facts | rest


def body(before, after, *arguments, masker=None, **rest):
    return printed(diff_of(planned(before, after, *arguments, **rest), masker=masker))[1:-1]


def test_each_kind_of_value_reads_as_what_it_is():
    before = {"a": 1, "b": "1", "c": "k", "d": "one\ntwo\n", "e": ["x"], "f": "one\ntwo"}
    after = {"a": Decimal("0.10000000000000000000001"), "c": "l", "d": "one\n2\n", "e": ["x", None]}
    marks = {"after_unknown": {"b": True, "e": [False, True]}, "after_sensitive": {"c": True}}

    assert body(before, after | {"f": "one\ntwo\n"}, replace_paths=[["c"]], **marks) == [
        "~ a = 1 -> 0.10000000000000000000001",
        '~ b = "1" -> (known after apply)',
        "~ c = (sensitive) # forces replacement",
        *("~ d =", "one", "- two", "+ 2"),
        "+ e[1] = (known after apply)",
        *("~ f =", "one", "two", "+"),
    ]


def test_a_new_rule_shows_whole_and_the_others_not_at_all():
    old = [rule(443, "0.0.0.0/0"), rule(22, "10.0.0.0/8"), rule(5432, "10.1.0.0/16")]
    new = [item | {"description": None} for item in (old[0], rule(80, "0.0.0.0/0"), *old[1:])]

    assert body({"ingress": old}, {"ingress": new}) == [
        "+ ingress[1] =",
        "+ {",
        '+ "cidr_blocks": ["0.0.0.0/0"]',
        *('+ "from_port": 80', '+ "protocol": "tcp"', '+ "self": false', '+ "to_port": 80'),
        "+ }",
    ]


def test_a_changed_rule_of_a_set_says_which_it_is_and_nothing_of_order():
    old = [rule(443, "10.0.0.0/8"), rule(22, "10.1.0.0/16")]
    new = [rule(22, "0.0.0.0/0"), old[0]]

    assert body({"ingress": old}, {"ingress": new}) == [
        '# in ingress[0] (was [1]): from_port = 22, protocol = "tcp", to_port = 22',
        '- ingress[0].cidr_blocks[0] = "10.1.0.0/16"',
        '+ ingress[0].cidr_blocks[0] = "0.0.0.0/0"',
    ]


@pytest.mark.parametrize("others", [[], [rule(5432, "10.1.0.0/16")]])
def test_a_rule_for_another_port_is_another_rule(others):
    old, new = ([rule(port, "0.0.0.0/0"), *others] for port in (443, 80))

    heads = [line for line in body({"in": old}, {"in": new}) if "in[" in line]

    assert heads == ["- in[0] =", "+ in[0] ="]


def test_a_reordered_list_names_what_moves():
    rules = [{"name": name, "action": "allow"} for name in "abc"]

    assert body({"rule": rules}, {"rule": [rules[2], *rules[:2]]}) == [
        "~ rule = (reordered)",
        '[2] -> [0]: {"name": "c", "action": "allow"}',
    ]


def test_an_empty_value_that_comes_goes_or_forces_a_replacement_is_a_change():
    assert body({"tags": {"a": ""}, "n": 1}, {"tags": {}, "n": 1}) == ['- tags.a = ""']
    assert body({"zone": None, "n": 1}, {"zone": "", "n": 2}) == ["~ n = 1 -> 2"]
    assert body({"zone": None}, {"zone": ""}) == ['+ zone = ""']
    forced = body({"zone": None, "n": 1}, {"zone": "", "n": 2}, replace_paths=[["zone"]])
    assert '+ zone = "" # forces replacement' in forced


def test_the_end_of_a_long_policy_is_compared_whatever_the_order_of_its_keys():
    def policy(last, **options):
        actions = [f"s3:Action{number}" for number in range(300)]
        statement = {"Effect": "Allow", "Action": [*actions, *last]}
        return {"policy": json.dumps({"Version": "1", "Statement": [statement]}, **options)}

    def changed(*last):
        lines = body(policy(["iam:GetRole"], sort_keys=True), policy(last))
        return [line for line in lines if line[0] in "+-"]

    assert changed("iam:PassRole") == ['- "iam:GetRole"', '+ "iam:PassRole"']
    assert changed("iam:GetRole", "iam:PassRole") == ['+ "iam:PassRole"']


def test_json_with_a_key_twice_shows_both():
    lines = body({"p": '{"a": 1}'}, {"p": '{"a": 2, "a": 1}'})

    assert lines == ['~ p = "{\\"a\\": 1}" -> "{\\"a\\": 2, \\"a\\": 1}"']


def test_a_long_line_loses_only_what_is_the_same():
    middle = "1" + "y" * 5000 + "2"
    _, removed, added = body({"s": "x" * 9000 + "z" * 500}, {"s": "x" * 9000 + middle + "z" * 500})

    assert middle in added and len(removed) < 200
    assert added.startswith("+ (8940 unchanged characters) xx")
    assert "y" * 5000 in body(None, {"s": middle}, "create")[1]


def test_a_change_behind_a_mask_is_announced():
    before, after = ({"script": f"set -e\nlogin {key}\n"} for key in ("old-key-1", "new-key-2"))

    lines = body(before, after, masker=Masker.of_texts(["old-key-1", "new-key-2"]))

    assert lines == ["~ script = # a secret in it changes", "set -e", "login [REDACTED]"]


def test_a_value_that_only_becomes_sensitive_says_so():
    lines = body({"a": "x"}, {"a": "x"}, after_sensitive={"a": True})

    assert lines == ["~ a = (only whether it is sensitive changes)"]


@pytest.mark.parametrize(
    ("before", "after", "is_drift"),
    [
        ({"tags": None, "ids": None, "on": None}, {"tags": {}, "ids": [], "on": False}, False),
        ({"rule": [{"note": ""}]}, {"rule": [{"note": None}]}, False),
        ({"tags": None}, {"tags": {"by": ""}}, True),
        ({"on": True}, {"on": False}, True),
        ({"on": None}, {"on": True}, True),
        ({"id": "a"}, None, True),
    ],
)
def test_an_empty_value_that_a_refresh_fills_in_is_no_drift(before, after, is_drift):
    drift = planned(before, after, "update" if after else "delete")

    assert bool(diff_of(resource_drift=[drift]).drift) is is_drift


def test_a_module_cannot_redraw_the_plan_that_a_person_reviews():
    about = {"address": "[red]\rx\n+ y"}
    change = planned({"a\x1b[2J": "\u202e"}, {"a\x1b[2J": "b\n\x1b[1A\x9b\u200b"}, about=about)

    text = "\n".join(printed(diff_of(change)))

    assert not set(text) & set("\x1b\r\u202e\x9b\u200b")
    assert "[red]\\rx\\n+ y" in text and "\\x1b[1A" in text


def test_a_change_deep_in_a_policy_shows_the_statement_that_it_lies_in():
    def policy(action):
        actions = [f"s3:Action{number}" for number in range(40)]
        denial = {"Sid": "no", "Effect": "Deny", "Action": [*actions[:20], action, *actions[20:]]}
        return {"p": json.dumps({"Statement": [{"Effect": "Allow", "Action": actions}, denial]})}

    lines = body(policy("iam:Get"), policy("iam:Pass"))

    assert {'"Sid": "no"', '"Effect": "Deny"', '"Action": [', '+ "iam:Pass"'} <= {*lines}
    assert '"Effect": "Allow"' not in lines and len(lines) < 25


def changed_lines(before, after):
    lines = printed(diff_of(planned({"text": before}, {"text": after})))
    return [line for line in lines[2:] if line.startswith(("- ", "+ ", "~ "))]


def test_a_statement_that_only_moves_within_a_policy_does_not_show_as_changed():
    read, deny = {"Sid": "Read", "Action": "s3:Get"}, {"Sid": "No", "Effect": "Deny"}
    sides = [read, deny], [{"Sid": "New", "Action": "iam:*"}, deny, read]

    found = changed_lines(*(json.dumps({"Statement": side}) for side in sides))

    assert found[:4] == ["+ {", '+ "Action": "iam:*"', '+ "Sid": "New"', "+ }"]
    assert found[4:] in (["~ # moved: was [0]"], ["~ # moved: was [1]"])


def test_two_distant_edits_of_a_long_text_are_two_changes():
    middle = "".join(f"line {n}\n" for n in range(3000))
    assert changed_lines(f"a\n{middle}b", f"c\n{middle}d") == ["- a", "+ c", "- b", "+ d"]


def test_many_unnamed_elements_that_each_change_are_paired():
    old, new = ([{"a": n, "b": -n, "size": size} for n in range(1, 301)] for size in "ST")
    (resource,) = diff_of(planned({"all": old}, {"all": new})).resources
    assert [item.path for item in resource.attributes] == [f"all[{n}].size" for n in range(300)]
