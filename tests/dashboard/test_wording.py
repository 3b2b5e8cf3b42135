"""How messages read: on a page, in Japanese, and where a pattern refused the value."""

import ast
import re
from pathlib import Path

import pytest

import takosumi
from takosumi.schemas.problems import UNKNOWN_FORM, describe
from takosumi.web.pages import language, wording
from takosumi.web.pages.common_refusals import SENTENCES
from tests.api.world import OPERATIONS
from tests.dashboard.crawler import FAULTS
from tests.dashboard.steps import signed_in

SOURCE = Path(takosumi.__file__).parent
RUN, CAPSULE, GONE = (f"{prefix}_{'0' * 24}" for prefix in ("run", "cap", "conn"))


def nodes(*packages):
    for package in packages:
        for path in (SOURCE / package).rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_text()))


def said(message):
    return wording.for_a_page(message, lambda ids: {CAPSULE: "web@production"})


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            f"Check them, then run `takosumi acknowledge {RUN}`.",
            "Check them, then acknowledge the Run on its page.",
        ),
        ("Give it in the variables (--var size=VALUE).", "Give it in the variables."),
        ("It is closed. See `takosumi pr show`. Ask again.", "It is closed. Ask again."),
        (
            f"Run {RUN} needs Capsule {CAPSULE} and {GONE}.",
            'The Run needs Capsule "web@production" and the Connection.',
        ),
        (f'The Connection "{GONE}" was revoked.', "The Connection was revoked."),
        (f"There is no Connection {GONE}.", "There is no such Connection."),
        ("Run `takosumi vendor` in your working tree.", None),
        (f"Error running 'curl --fail': subject capsule:{CAPSULE}:plan is not trusted", None),
    ],
)
def test_a_page_gives_names_and_its_own_advice_and_leaves_the_rest(message, shown):
    assert said(message) == (shown or message)


def test_no_message_sends_a_page_s_reader_to_the_command_line_for_what_a_page_can_do():
    found = list(nodes("ledger", "workflows"))
    parts = {part for n in found if isinstance(n, ast.JoinedStr) for part in n.values}
    parts |= {n.value for n in found if isinstance(n, ast.Expr)}  # docstrings
    messages = [
        "".join(
            it.value if isinstance(it, ast.Constant) else RUN for it in getattr(n, "values", [n])
        )
        for n in found
        if n not in parts
        and (isinstance(n, ast.JoinedStr) or isinstance(getattr(n, "value", None), str))
    ]
    of_no_page = rf"{wording.ONLY_IN_A_TERMINAL}|push with --force|--redirect-uri|^<!--"
    advice = [said(it) for it in messages if " " in it and not re.search(of_no_page, it)]
    assert [it for it in advice if FAULTS["command-line advice"].search(it)] == []


def test_common_refusals_are_in_japanese_with_their_names(server, owner, viewer):
    translate, marks = language.translations("ja").gettext, re.compile(r"%\(\w+\)s").findall
    for sentence in SENTENCES:
        assert translate(sentence) != sentence
        assert sorted(marks(translate(sentence))) == sorted(marks(sentence))

    reader = signed_in(server, viewer)
    reader.headers["Accept-Language"] = "ja"
    refused = reader.post(f"/w/{owner.workspace.handle}/settings", data={"displayName": "x"})
    assert "あなたのロールは viewer です。" in refused.text
    assert "その Capsule はありません。" in reader.get(f"/capsules/{CAPSULE}").text


def test_a_value_of_the_wrong_form_is_explained_without_a_regular_expression(api, cli):
    patterns = {
        n.value.value
        for n in nodes(".")
        if isinstance(n, ast.keyword) and n.arg == "pattern" and isinstance(n.value, ast.Constant)
    }
    mismatch = {"type": "string_pattern_mismatch"}
    assert {
        it for it in patterns if describe(mismatch | {"ctx": {"pattern": it}}) == UNKNOWN_FORM
    } == set()

    advice = "use 2 to 39 lower-case letters, digits and inner hyphens"
    assert api.refused(400, "POST", "/workspaces", {"handle": "A"}).message == f"handle: {advice}"
    assert advice in cli("workspace", "create", "A", code=2).err


def test_every_api_operation_has_a_description():
    assert [it["operationId"] for _, _, it in OPERATIONS if not it.get("description")] == []
