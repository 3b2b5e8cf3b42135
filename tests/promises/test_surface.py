"""A program that follows a release's user docs works with this version."""

import copy
import json
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
from jsonpointer import JsonPointer

from tests.promises import shown, surface
from tests.promises.breaks import breaks
from tests.promises.releases import RELEASES, ROOT

ACCEPTED = tomllib.loads(Path(__file__).with_name("accepted_breaks.toml").read_text("utf-8"))
GONE = object()
MODELS = "/components/schemas"
APPLY = "/paths/~1api~1v1~1runs~1{runId}~1apply"
PLAN = "/entries/takosumi plan/takes"
METHOD = "/entries/takosumi.client.Client.apply"


@pytest.fixture(scope="module")
def now():
    return json.loads(json.dumps(surface.current()))


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text("utf-8"))


def broken_since(release, now):
    names = recorded(release, "shown")
    for name, new in now.items():
        old = recorded(release, name)
        if name == "client":
            old, new = shown.narrow(old, names), shown.narrow(new, names)
        yield from breaks(old, new)
    for name in names["imports"]:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            yield f"{name} is gone"


def unexplained(accepted, changelog):
    sections = re.findall(r"(?ms)^### Upgrading.*?(?=^#{1,3} |\Z)", changelog)
    steps = " ".join(" ".join(sections).split())
    quotes = {item["problem"]: " ".join(item["changelog"].split()) for item in accepted}
    return [problem for problem, quote in quotes.items() if not quote or quote not in steps]


def test_what_a_releases_docs_show_still_works_or_has_its_upgrade_step(now):
    accepted = ACCEPTED.get("break", [])
    found = {(each.name, problem) for each in RELEASES for problem in broken_since(each, now)}

    assert RELEASES and found == {(item["release"], item["problem"]) for item in accepted}
    assert unexplained(accepted, (ROOT / "CHANGELOG.md").read_text("utf-8")) == []


def test_a_break_is_explained_only_by_an_upgrade_step():
    changelog = "### What you gain\nA gain.\n### Upgrading from 1\n- Use\n  this.\n## 1\nOld."
    quotes = ["Use this.", "A gain.", "Old.", ""]

    accepted = [{"problem": quote, "changelog": quote} for quote in quotes]
    assert unexplained(accepted, changelog) == quotes[1:]


def changed(document, pointer, value):
    document = copy.deepcopy(document)
    parent, last = JsonPointer(pointer).to_last(document)
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    return document


CHANGES = [
    ("openapi", APPLY, GONE, "apply is gone"),
    ("openapi", f"{APPLY}/post/responses/201", GONE, "201 application/json is gone"),
    ("openapi", f"{APPLY}/post/requestBody/required", True, "a body is now required"),
    ("openapi", f"{MODELS}/Run/properties/planDigest", GONE, "planDigest is gone"),
    ("openapi", f"{MODELS}/Run/properties/id/type", "integer", "id has another type"),
    ("openapi", f"{MODELS}/Run/required", ["id"], "status is now optional"),
    ("openapi", f"{MODELS}/ApplyRequest/required", ["planDigest"], "planDigest is now required"),
    ("openapi", f"{MODELS}/MemberCreate/properties/role/enum", ["member"], "fewer values"),
    ("openapi", f"{MODELS}/ProjectCreate/properties/slug/maxLength", 8, "stricter maxLength"),
    ("openapi", f"{MODELS}/ProjectCreate/additionalProperties", False, "refuses unknown keys"),
    ("routes", "/entries/POST ~1oauth~1token", GONE, "/oauth/token is gone"),
    ("cli", f"{PLAN}/properties/-w", GONE, "-w is gone"),
    ("cli", f"{PLAN}/properties/--sync/default", False, "--sync has another default"),
    ("cli", f"{PLAN}/required", ["argument 1", "--ref"], "--ref is now required"),
    ("client", f"{METHOD}/takes/properties/plan_digest", GONE, "plan_digest is gone"),
    ("client", f"{METHOD}/takes/properties/argument 1/const", "id", "fewer values"),
    ("client", "/$defs/takosumi.schemas.runs.Run/type", "elsewhere.Run", "another type"),
    ("settings", "/$defs/Limits/properties/modules", GONE, "modules is gone"),
]


@pytest.mark.parametrize(("name", "pointer", "value", "said"), CHANGES, ids=[c[3] for c in CHANGES])
def test_a_breaking_change_is_found_and_its_reverse_is_none(now, name, pointer, value, said):
    broken = changed(now[name], pointer, value)

    assert any(said in problem for problem in breaks(now[name], broken))
    if "another" not in said and "argument" not in pointer:
        assert breaks(broken, now[name]) == []


@pytest.mark.parametrize(
    ("pointer", "is_shown"),
    [
        (METHOD, True),
        (f"{METHOD}/takes/properties/plan_digest", True),
        ("/entries/takosumi.schemas.profiles.FILE_HANDLER", True),
        ("/$defs/takosumi.schemas.installs.InstallPlan/properties/plan_run_id", True),
        ("/entries/takosumi.client.Client.acknowledge", False),
        ("/entries/takosumi.client.Client.workspaces/takes/properties/include_archived", False),
        ("/$defs/takosumi.schemas.runs.Run/properties/applied_by", False),
    ],
)
def test_a_python_name_is_held_only_if_the_docs_show_it(now, pointer, is_shown):
    without = {"client": changed(now["client"], pointer, GONE)}

    assert bool(list(broken_since(RELEASES[0], without))) == is_shown
