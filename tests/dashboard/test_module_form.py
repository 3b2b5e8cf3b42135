"""The module's form says what will be deployed, and leads out of what it cannot take."""

import pytest
from playwright.sync_api import expect

from takosumi.base.ids import now
from takosumi.ledger.drafts import RETENTION
from takosumi.ledger.tables.capsules import DraftRow
from takosumi.workflows.capsules import draft_sources
from tests.dashboard.steps import (
    PHONE,
    SECRET,
    follow,
    is_headed,
    press,
    run_shown,
    says,
    signed_in,
)
from tests.operating.services import services
from tests.support.api import binding
from tests.support.repository import DICE, echo, module, variable

BACKUP = "object({\n  bucket = string\n  retention_days = optional(number, 7)\n})"
SHOP = {
    "main.tf": variable("backup", type=BACKUP)
    + variable("replicas", type="number", default=1)
    + variable("region", type="string")
    + variable("pin", type="string", sensitive="true")
    + echo("[var.backup.retention_days, var.replicas, var.region]"),
    "terraform.tfvars": f'replicas = 2\npin = "{SECRET}"\n',
    "env/big.tfvars": 'replicas = 9\nregion = "eu"\n',
    "broken.tfvars": "replicas = [",
}


def field(page, name):
    return page.get_by_label(name, exact=True)


def below(page, name):
    return expect(page.locator(f'[id="var.{name}-note"]'))


def begin(visit, owner, code, folder="", **options):
    page = visit(owner, f"/new?workspace={owner.workspace.handle}", **options)
    field(page, "Git URL").fill(code.url)
    field(page, "Folder").fill(folder)
    press(page, "Continue")
    return page


def sources(api):
    return [
        (s.name, s.defaultPath) for s in api.get("/sources", workspaceId=api.workspace.id).sources
    ]


@pytest.mark.slow
def test_the_form_shows_types_and_committed_values_and_names_a_misspelt_attribute(
    owner, repository, visit, check
):
    page = begin(visit, owner, repository(SHOP))
    says(page, "retention_days = optional(number, 7)")
    below(page, "replicas").to_have_text("From terraform.tfvars: 2", use_inner_text=True)
    below(page, "pin").to_contain_text("a value that is not shown")
    press(page, "Start from the skeleton")
    expect(field(page, "backup")).to_have_value('{\n  bucket = ""\n  # retention_days = 0\n}')
    field(page, "backup").fill("{retention_dayz = 30}")
    press(page, "Create the plan")
    says(
        page, "backup.retention_dayz is not an attribute of this type. Did you mean retention_days?"
    )
    says(page, "backup.bucket is missing.")
    expect(field(page, "region")).to_have_attribute("aria-invalid", "true")
    check(page)

    page.get_by_role("checkbox", name="env/big.tfvars").check()
    below(page, "replicas").to_have_text("From env/big.tfvars: 9", use_inner_text=True)
    expect(field(page, "replicas")).to_have_attribute("placeholder", "9")
    field(page, "backup").fill('{bucket = "b", retention_days = 30}')
    press(page, "Create the plan")
    capsule = owner.capsule(owner.apply(run_shown(page, owner)).capsuleId)
    assert owner.outputs(capsule) == {"it": [30, 9, "eu"]}

    owner.configure(capsule, {"region": "mine"})
    producer = owner.deploy(repository(echo('"us"')), name="network")
    wiring = {"producerCapsuleId": producer.id, "outputs": {"it": {"from": "it", "to": "region"}}}
    owner.post(f"/capsules/{capsule.id}/dependencies", wiring)
    for end in ("", "/settings", "/edit"):
        page = visit(owner, f"/capsules/{capsule.id}{end}", java_script_enabled=False, **PHONE)
        says(page, "the default branch")
        assert "HEAD" not in page.inner_text("main") and SECRET not in page.content()
        if end != "/settings":
            says(page, "Set by a Dependency on network@production")
            expect(page.locator("del")).to_have_text("mine")
    expect(page.get_by_role("checkbox", name="env/big.tfvars")).to_be_checked()


@pytest.mark.slow
def test_a_folder_that_calls_a_shared_module_is_cured_by_a_button(owner, repository, visit, check):
    stack = module("app", "../../modules/app") + DICE
    code = repository(
        {"envs/dev/main.tf": stack, "envs/prod/main.tf": stack, "modules/app/main.tf": echo()}
    )
    live = [
        binding(
            owner.connect({"KEY": "x"}, provider="hashicorp/random", displayName="main"), "random"
        )
    ]
    owner.install(repository(DICE), providerBindings=live)
    before = sources(owner)

    page = begin(visit, owner, code, "envs/dev")
    is_headed(page, "This module uses files outside its folder")
    check(page)
    press(page, "Fetch the whole repository")
    expect(field(page, "Environment")).to_have_value("dev")
    expect(field(page, "random")).to_have_value("choose")
    expect(field(page, "random")).to_contain_text("main · used in production")
    ((name, path),) = set(sources(owner)) - set(before)
    assert path == "." and field(page, "Name").input_value() == name

    page.get_by_text("Choose another").click()
    expect(page.get_by_role("link", name="modules/app")).to_be_hidden()
    page.get_by_text("Shared modules and examples (1)").click()
    expect(page.get_by_role("link", name="modules/app")).to_be_visible()
    check(page)
    follow(page, "envs/prod")
    expect(field(page, "Environment")).to_have_value("production")
    expect(field(page, "random")).to_have_value(live[0]["connectionId"])


def test_a_draft_removes_only_a_source_that_it_made_and_nothing_else_uses(
    server, owner, repository
):
    browser, code = signed_in(server, owner), repository(echo())
    form = {"workspace": owner.workspace.handle, "git": code.url}

    def draft(key, path):
        return browser.post("/new", data=form | {"key": key, "path": path}).headers["location"]

    def paths():
        return sorted(path for _, path in sources(owner))

    corrected = draft("1", "typo")
    browser.post(f"{corrected}/repository", data=form | {"path": "right"})
    assert paths() == ["right"]
    browser.post(f"{corrected}/discard")
    assert paths() == []

    maker, sharer, edited = draft("2", "shared"), draft("3", "shared"), draft("4", "edited")
    found = owner.get("/sources", workspaceId=owner.workspace.id).sources
    id = next(source.id for source in found if source.defaultPath == "edited")
    owner.call("PATCH", f"/sources/{id}", {"name": "kept"})
    for url in (maker, sharer, edited):
        assert browser.post(f"{url}/discard").status_code == 303
    assert paths() == ["edited", "shared"]

    forgotten = draft("5", "forgotten").rpartition("/")[2]
    with server.database.write() as db:
        db.update(DraftRow, forgotten, updated_at=now() - RETENTION)
    draft_sources.discard_expired(services(server.data))
    assert paths() == ["edited", "shared"]


@pytest.mark.slow
@pytest.mark.parametrize("files", [{}, {"terraform.tfvars": "\n"}], ids=["ours", "opentofu's"])
def test_a_commit_that_adds_a_required_variable_leads_to_its_field(owner, repository, visit, files):
    code = repository({"main.tf": echo()} | files)
    capsule = owner.deploy(code)
    code.commit({"main.tf": variable("size") + echo("var.size")})
    page = visit(owner, f"/runs/{owner.plan(capsule).id}")
    is_headed(page, "The module needs a value for size.")
    assert "--var" not in page.content()

    follow(page, "Fill in what is missing")
    expect(field(page, "size")).to_be_focused()
    page.keyboard.type("big\n")
    assert run_shown(page, owner).status == "succeeded"
