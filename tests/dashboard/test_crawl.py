"""Every page and form, as each role, over plain, empty and awkward data.

An element that rightly shows an id or a command is marked `data-verbatim` in its template.
"""

import re

import pytest

from takosumi.ledger.tables.runs import RunRow
from tests.api.world import World
from tests.dashboard.crawler import ROUTES, Crawler
from tests.dashboard.steps import signed_in
from tests.signin.visitor import Visitor, link_for
from tests.support.api import unique
from tests.support.interfaces import Declared, from_output, literal, spec, surface
from tests.support.manifests import CONSUME, manifest
from tests.support.programs import eventually
from tests.support.repository import echo, module, output, shell, thing, variable

pytestmark = pytest.mark.slow
# They need a passkey, an upstream provider, an app or a forge, and are tested with those.
OUT_OF_REACH = re.compile(r"^/oauth/|^/account/(passkeys|identities)|/pull-request-settings/off$")
NEEDS_A_FORGE = "POST", "/sources/{id}/pull-requests"
ENDS_SOMETHING = re.compile(
    r"/(remove|revoke|revocations|retire|decline|discard|cancel|destroy|status|freeze|role|archive)$"
)
ENDS_A_VISIT = re.compile(r"/(sign-out|end|end-others|disable|language)$|/members/")


def awkward_data(server, world, repository):
    api, capsule_id = world.owner, world.ids["capsuleId"]
    gone = api.deploy(
        repository(output("it", '"x"') + output("key", '"y"', sensitive="true")), name="gone"
    )
    Declared.new(api, surface(from_output("it")), gone)
    need = {"producerCapsuleId": gone.id, "outputs": {"a": {"from": "it", "to": "a"}}}
    code, keys = (
        repository(variable("a", default=1) + variable("b") + echo()),
        api.connect({"B": "b"}),
    )
    secret = {"b": {"connectionId": keys.id, "key": "B"}}
    orphan = api.install(code, name="orphan", secretVariables=secret).capsuleId
    edge = api.post(f"/capsules/{orphan}/dependencies", need).dependency
    api.post(f"/connections/{keys.id}/revoke")
    api.call("DELETE", f"/dependencies/{edge.id}")
    api.apply(api.wait(api.post(f"/capsules/{gone.id}/destroy-plan").run))

    broken = repository(thing("made") + thing("half", "terraform_data.made.id", shell("exit 1")))
    half = api.apply(api.install(broken, name="half"), expect="failed")
    with server.database.write() as db:  # as if it had been interrupted
        error = f"Check them, then run `takosumi acknowledge {half.id}`."
        db.update(RunRow, half.id, needs_acknowledgement=True, error=error)
    grown = repository(thing("mute"))
    mute, needy = (api.deploy(grown, name=name) for name in ("no-outputs", "needy"))
    grown.commit({"main.tf": thing("renamed")})
    api.post(f"{api.home}/run-groups", {"runIds": [api.plan(mute).id]})
    grown.commit({"more.tf": variable("size")})
    assert api.plan(needy).status == "failed"
    own_address = literal(f"https://127.0.0.1:{server.port}/tools")
    Declared.new(api, spec(own_address)).bind(api.workspace.ownerUserId, delivery="oauth2")
    called, calls = Declared.new(api), manifest({"inputs": [], "requires": [CONSUME]})
    caller = repository({"main.tf": echo()} | calls)
    api.deploy(caller, name="caller", interfaces={"search": called.id})
    called.retire()

    blueprint = {"key": "taken", "name": "taken", "spec": spec(own_address)}
    code = repository(variable("a", default=1) + echo("var.a") + output("key", 1, sensitive="true"))
    first = api.install(code, name="busy", interfaceBlueprints=[blueprint])
    Declared.new(api, spec(own_address), busy := api.capsule(first.capsuleId), "taken")
    api.apply(first)
    api.apply(api.configure(busy, {"a": 2}))
    api.post(f"{api.home}/run-groups", {"runIds": [api.configure(busy, {"a": 3}).id]})
    api.connect({"GIT_HTTPS_TOKEN": "for-no-forge"}, kind="source_git_https_token")
    server.sign_up(session=True, email=api.email)

    giver = server.api()
    theirs = giver.deploy(repository(output("it", '"x"')), name="theirs")
    offer = {"fromWorkspaceId": giver.workspace.id, "producerCapsuleId": theirs.id}
    offer |= {"toWorkspaceId": api.workspace.id, "outputs": [{"name": "it"}]}
    taken, _ = (giver.post("/output-shares", offer).share for _ in range(2))
    api.post(f"/output-shares/{taken.id}/approve")
    shared = {"producerCapsuleId": theirs.id, "mode": "published_output"}
    api.post(
        f"/capsules/{capsule_id}/dependencies", need | shared | {"visibility": "cross_workspace"}
    )
    giver.post(f"/output-shares/{taken.id}/revoke")
    api.post(f"/admin/accounts/{giver.workspace.ownerUserId}/disable", status=200)


def filler(server, git):
    """Whatever holds an address gets one of the test's own."""

    def fill(action, form, is_filled):
        values = dict(form.values)
        if "/connections/" in action and values.get("kind", "generic-env") != "generic-env":
            return None  # saving it would call that cloud
        typed = {name: f"{server.url}/livez" for name in values if "url" in name.lower()}
        known = {"git": git, "email": f"{unique()}@example.test", "variables": "KEY=value"}
        for it in form.blanks if is_filled else ():
            name, kind = it["name"], it.get("type")
            if kind == "checkbox":
                typed.setdefault(name, it.get("value", "on"))
            elif name in known or "required" in it:
                typed.setdefault(name, known.get(name) or ("1" if kind == "number" else unique()))
        return [pair for pair in form.values if pair[0] not in typed] + list(typed.items())

    return fill


def limits(pages):
    """How many of one kind are opened or sent. Forms start Runs, so few are."""

    def most(method, route, query):
        if route.endswith(("/graph/new", "/shares/new")):
            return pages * 2
        if method == "POST" or query or route.startswith("/reference"):
            return 1
        return pages * 3 if route in ("/capsules/{id}", "/runs/{id}") else pages

    return most


def draft_of(visitor, handle, git, path="."):
    typed = {"workspace": handle, "git": git, "path": path, "key": unique()}
    begun = visitor.post("/new", data=typed)
    form = f"{begun.headers['location']}/configure"
    eventually(lambda: visitor.get(form).status_code == 200)
    return form


@pytest.mark.timeout(900)
def test_no_page_fails_shows_a_bare_id_or_sends_anyone_to_the_command_line(new_server, repository):
    server = new_server().start()
    world = World(server, repository)
    awkward_data(server, world, repository)
    owner, git = world.owner, world.bodies["create_source"]["url"]
    people = [server.member(owner, role, session=True) for role in ("viewer", "member", "admin")]
    newcomer = server.sign_up(session=True).new_workspace()
    stranger, *others, own = crawlers = [
        Crawler(visitor, filler(server, git), limits(8 if api is owner else 1))
        for api in (None, newcomer, *people, owner)
        for visitor in [signed_in(server, api) if api else Visitor(server)]
    ]

    invitation = owner.post(f"{owner.home}/invitations", {"email": "new@example.test"}).url
    stranger.browse("/", invitation, link_for(server, newcomer.email))
    handle = owner.workspace.handle
    own.browse(f"/w/{handle}/connections/new?kind=generic-env", draft_of(own.visitor, handle, git))
    shared = repository({"dev/main.tf": module("app", "../app"), "app/main.tf": echo()})
    own.browse(draft_of(own.visitor, handle, shared.url, "dev"))
    own.browse(f"/runs/{world.ids['runId']}/live")  # only a Run that is at work leads there
    for crawler in (*others, own):
        crawler.browse("/", "/install", "/sign-in?prompt=login", "/oauth/device")
    # What ends something comes last, so that the other forms still find it.
    for later in (f"{ENDS_SOMETHING.pattern}|{ENDS_A_VISIT.pattern}", ENDS_A_VISIT.pattern, "^$"):
        for crawler in crawlers:
            while due := [it for it in crawler.forms if not re.search(later, it[0])]:
                crawler.forms.remove(due[0])
                crawler.send(*due[0])

    faults = {where: what for crawler in crawlers for where, what in crawler.faults.items()}
    reached = set().union(*(crawler.reached for crawler in crawlers))
    wanted = {(method, path) for method, path, _ in ROUTES if not OUT_OF_REACH.search(path)}
    missed = wanted - reached - {NEEDS_A_FORGE}
    faults |= {
        (route, "never reached"): "Link to it, or add data that shows it." for route in missed
    }
    assert not faults, "\n".join(map(str, faults.items()))
