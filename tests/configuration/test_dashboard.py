"""A Connection without a key, and a Capsule's OpenTofu version, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import PHONE, follow, press, run_shown, says
from tests.support.markup import MARKUP
from tests.support.repository import block, echo


@pytest.mark.slow
def test_an_owner_adds_a_keyless_connection_and_pins_a_version(owner, visit, check, repository):
    page = visit(owner, f"/w/{owner.workspace.handle}/connections/new?kind=aws", **PHONE)
    page.get_by_role("radio", name="Workload identity").check()
    says(page, "urn:takosumi:aws")
    page.get_by_label("AWS_PLAN_ROLE_ARN").fill(MARKUP)
    press(page, "Save and test")
    says(page, "needs AWS_ROLE_ARN")
    expect(page.get_by_label("AWS_PLAN_ROLE_ARN")).to_have_value(MARKUP)
    check(page)
    page.get_by_role("textbox", name="AWS_ROLE_ARN").fill("arn:aws:iam::1:role/apply")
    press(page, "Save and test")
    says(page, "The Connection can be used")
    (made,) = owner.get("/connections", workspaceId=owner.workspace.id).connections
    assert made.credentialRecipe.authMode == "workload_identity"
    assert made.envNames == ["AWS_PLAN_ROLE_ARN", "AWS_ROLE_ARN"]

    capsule = owner.deploy(repository(echo() + block("terraform", required_version='">= 1.10"')))
    page.goto(f"/capsules/{capsule.id}/settings")
    follow(page, "Choose the OpenTofu version")
    page.get_by_text("Choose the OpenTofu version").click()
    says(page, "The module requires: >= 1.10")
    version = page.get_by_label("OpenTofu version")
    for text, said in (MARKUP, "Enter a whole version"), ("1.8.0", "from 1.9.0 on."):
        version.fill(text)
        version.press("Enter")
        says(page, said)
        check(page)
    version.fill("1.11.5")
    version.press("Enter")
    assert run_shown(page, owner).opentofuVersion == owner.config(capsule).opentofuVersion

    page.goto(f"/capsules/{capsule.id}/edit")
    version.fill("")
    version.press("Enter")
    assert run_shown(page, owner) and "opentofuVersion" not in owner.config(capsule)
