"""Sweeps of the dashboard's routes. A new route is swept too, unless it is an exception here."""

import re
from itertools import product

import pytest
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect

from takosumi.web.app import create_app
from takosumi.web.pages.routing import Page
from tests.api.world import World
from tests.dashboard.steps import PHONE, signed_in
from tests.signin.visitor import Visitor
from tests.support.markup import MARKUP
from tests.support.programs import eventually
from tests.support.repository import Repository

pytestmark = pytest.mark.slow
ROUTES = [
    (method, route.path, route.original_route.dependant)
    for route in iter_route_contexts(create_app(None).routes)
    if isinstance(route.original_route, Page) and ".dashboard." in route.endpoint.__module__
    for method in route.methods
]
PAGES = [path for method, path, _ in ROUTES if method == "GET"]
FORMS = [path for method, path, _ in ROUTES if method == "POST"]
OF_NO_WORKSPACE = {"/", "/workspaces/new", "/account/tokens"}
# What a parameter stands for, by the segment before it. Any other names a record that is not there.
RECORDS = {
    "capsules": "capsuleId",
    "connections": "connectionId",
    "graph": "dependencyId",
    "interfaces": "interfaceId",
    "invitations": "invitationId",
    "log": "notificationId",
    "members": "subject",
    "notifications": "channelId",
    "pull-requests": "pullRequestId",
    "ref": "revisionPlanId",
    "run-groups": "runGroupId",
    "runs": "runId",
    "shares": "shareId",
    "sources": "sourceId",
    "tokens": "tokenId",
}


class Site:
    """One record of every kind, and values that take every form as far as its use case."""

    def __init__(self, server, repository):
        world = World(server, repository)
        self.owner, ids = world.owner, world.ids
        self.handle = self.owner.workspace.handle
        capsule = self.owner.capsule(ids["capsuleId"])
        self.query = {"workspace": self.handle, "first": 0, "second": 1}
        self.query["address"] = "terraform_data.it"
        self.form = {
            "workspace": self.handle,
            "guard": capsule.authorityGuard,
            "git": world.bodies["create_source"]["url"],
            "snapshot": ids["sourceSnapshotId"],
            "config": capsule.installConfigId,
            "version": ids["stateVersionId"],
            "dependency": ids["dependencyId"],
            "binding": ids["bindingId"],
            "intent": ids["intentId"],
            "member": ids["subject"],
            "producer": capsule.id,
            "consumer": world.bodies["create_dependency"]["producerCapsuleId"],
            "toWorkspaceId": world.bodies["create_share"]["toWorkspaceId"],
            "email": "guest@example.test",
            "kind": "generic-env",
            "variables": "KEY=value",
            "permissions": "mcp.invoke",
            "delivery": "none",
            "commit": "0" * 40,
            "base": "main",
        }
        self.form |= {"to": "viewer", "role": "viewer", "on": "true", "state": "on", "index": "0"}
        self.form |= {"ref": "main", "defaultRef": "main", "defaultPath": ".", "remove": "yes"}
        self.form |= {"name": "x", "displayName": "x", "output": "it", "outputs": "it"}
        self.form |= {"new_name": "y", "destination": "terraform_data.moved", "reason": "x"}
        self.form |= {"capsules": capsule.id, "variable": "x", "value": "x"}
        self.channel = world.bodies["create_channel"] | {"events": "run.failed"}
        self.mine = signed_in(server, self.owner)
        draft = self.mine.post("/new", data=self.form).headers["location"]
        self.ids = {segment: ids[name] for segment, name in RECORDS.items()}
        self.ids |= {"w": self.handle, "new": draft.removeprefix("/new/")}
        eventually(lambda: not any(run.status in ("queued", "running") for run in self.runs()))

    def runs(self):
        return self.owner.get(f"{self.owner.home}/runs").runs

    def url(self, path):
        return re.sub(r"([\w-]+)/{\w+}", lambda m: f"{m[1]}/{self.ids.get(m[1], 'none')}", path)

    def get(self, visitor, path, /, **query):
        return visitor.get(self.url(path), params=self.query | query)

    def post(self, visitor, path):
        own = self.channel if "/notifications" in path else {}
        apart = {"status": {"to": "disabled"}, "resource": {"to": ""}, "rotate": {"remove": "A"}}
        own = own | apart.get(path.rpartition("/")[2], {})
        return visitor.post(self.url(path), params=self.query, data=self.form | own)


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    def repository(files):
        made = Repository(tmp_path_factory.mktemp("site") / "code")
        made.commit(files)
        return made

    return Site(server, repository)


def others_than(expected, send, visitor, paths):
    found = {path: send(visitor, path).status_code for path in paths if path not in OF_NO_WORKSPACE}
    return {path: status for path, status in found.items() if status not in expected}


def test_outsiders_see_nothing_and_readers_change_nothing(server, site):
    assert len(PAGES) > 40 and len(FORMS) > 50
    outsider = signed_in(server, server.sign_up(session=True).new_workspace())
    viewer, member = (
        signed_in(server, server.member(site.owner, role, session=True))
        for role in ("viewer", "member")
    )
    before = site.owner.get(f"{site.owner.home}/activity")

    for method, path, _ in ROUTES:
        sent = Visitor(server).request(method, site.url(path))
        assert sent.headers["location"].startswith("/sign-in"), path
    assert others_than((403, 404), site.get, outsider, PAGES) == {}
    assert others_than((403, 404), site.post, outsider, FORMS) == {}
    assert others_than((403, 404), site.post, viewer, FORMS) == {}
    assert others_than((403, 404), site.post, member, FORMS) == {}
    but_drafts = [
        path
        for path in PAGES
        if not path.startswith(("/new/", "/admin/")) and "/none" not in site.url(path)
    ]
    assert others_than((200,), site.get, viewer, but_drafts) == {}
    assert site.owner.get(f"{site.owner.home}/activity") == before


def test_every_page_passes_axe_on_a_phone_in_japanese_and_starts_with_a_skip_link(
    site, visit, check
):
    page = visit(site.owner, "/", locale="ja", **PHONE)
    waits = ("/new/{id}", "/capsules/{id}/ref/{plan_id}")  # they lead on by themselves
    for path in PAGES:
        if path not in waits and not path.endswith(("/live", "/preview", "/export")):  # no pages
            page.goto(str(site.get(site.mine, path).url))
            check(page)

    page.goto(site.url("/runs/{id}"))
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("main :focus-visible")).to_have_count(1)


def test_the_pages_around_the_dashboard_pass_axe(owner, visit, check):
    page = visit(owner, "/", **PHONE)
    for path in ("/account", "/sign-in?prompt=login", "/runs/none"):
        page.goto(path)
        check(page)


def test_every_kind_of_run_has_a_page(site):
    site.owner.post(f"{site.owner.home}/backups")
    site.owner.post(
        site.url("/capsules/{id}/state-edits"), {"generation": 1, "remove": ["terraform_data.it"]}
    )
    runs = site.runs()
    assert len({run.type for run in runs}) >= 7

    for run, end in product(runs, ("", "/live", "/log")):
        page = site.mine.get(f"/runs/{run.id}{end}")
        assert page.status_code == 200 and not re.search(r"\bNone\b", page.text), (run.type, end)
    for path in (
        "/w/{handle}/runs",
        "/w/{handle}/activity",
        "/capsules/{id}/runs",
        "/capsules/{id}/history",
    ):
        page = site.get(site.mine, path, kind="all")
        assert page.status_code == 200 and not re.search(r"\bNone\b", page.text), path


def test_a_capsule_that_was_never_applied_and_then_removed_keeps_its_pages(site):
    url = f"/capsules/{site.form['consumer']}"
    paths = [path.replace("/capsules/{id}", url) for path in PAGES if path.startswith("/capsules/")]

    for refusals in ({404}, {404, 409}):
        answers = [site.get(site.mine, path) for path in paths]
        assert {answer.status_code for answer in answers} == {200, *refusals}
        assert site.mine.post(f"{url}/destroy", data={"name": "other"}).status_code == 303


def test_malformed_values_break_no_page_and_stay_text(site):
    """The last, since the owner's forms remove what the others look at."""
    answers = [
        site.get(site.mine, path, **{name: value})
        for method, path, dependant in ROUTES
        if method == "GET"
        for name in {"cursor", *(parameter.name for parameter in dependant.query_params)}
        for value in ("", MARKUP, "9" * 30)
    ]
    forms = [path for path in FORMS if "/host-" not in path]  # those call the Interface's host
    for form in ({}, dict.fromkeys(site.form, MARKUP) | {"workspace": site.handle, "index": "9"}):
        answers += [site.mine.post(site.url(path), data=form) for path in forms]
    answers += [site.get(site.mine, path) for path in PAGES]

    assert [a.url for a in answers if a.status_code >= 500 or MARKUP in a.text] == []
