"""The Run page over plain HTTP, which is also how it works without JavaScript."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from takosumi.diffs.text import shown
from takosumi.schemas.diff import ValueChange
from tests.dashboard.steps import signed_in
from tests.support.markup import MARKUP
from tests.support.repository import echo, thing


@pytest.fixture
def client(server):
    return lambda api: signed_in(server, api, follow_redirects=True)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def test_only_a_writer_applies_and_only_the_plan_that_the_page_showed(
    server, owner, viewer, repository, client
):
    run = owner.install(repository(echo('sensitive("hunter2-hunter2")').split("output ")[0]))
    url, mine, theirs = f"/runs/{run.id}", client(owner), client(viewer)
    stranger, seen = client(server.sign_up(session=True)), {"digest": run.planDigest}

    page = mine.get(url).text
    assert f'name="digest" value="{run.planDigest}"' in page
    assert "sensitive value" in page and "hunter2" not in page
    assert f'action="{url}/' not in theirs.get(url).text
    for path in (url, f"{url}/live", f"{url}/log"):
        assert stranger.get(path).status_code == 403
    for verb in ("approve", "apply", "cancel", "acknowledge", "again"):
        assert theirs.post(f"{url}/{verb}", data=seen).status_code == 403
    for form in ({}, {"digest": "sha256:other"}):
        refusal = mine.post(f"{url}/apply", data=form)
        assert refusal.status_code == 409 and "Review it again" in refusal.text
    assert "appliedBy" not in owner.run(run.id)

    mine.post(f"{url}/apply", data=seen)

    assert owner.wait(run).type == "apply"
    assert "1 of 1 done" in words(mine.get(url))
    runs = f"/w/{owner.workspace.handle}/runs"
    assert url in theirs.get(runs, params={"status": "succeeded", "capsule": "AP"}).text
    for query in ({"status": "open"}, {"capsule": "%"}, {"capsule": MARKUP}, {"kind": "source"}):
        listed = theirs.get(runs, params=query).text
        assert url not in listed and MARKUP not in listed
    assert theirs.get(runs, params={"cursor": "x"}).status_code == 400


@pytest.mark.slow
def test_a_large_plan_is_paged_and_its_counts_stay_whole(owner, repository, client):
    run = owner.install(repository(thing("many", "count.index", count=250)))
    get = client(owner).get

    pages = [get(f"/runs/{run.id}", params={"page": page}) for page in (1, 2, 3, 99)]

    found = [re.findall(r'run-address">([^<]+)', page.text) for page in pages]
    assert list(map(len, found)) == [100, 100, 50, 50]
    assert len({address for page in found for address in page}) == 250
    filtered = words(get(f"/runs/{run.id}", params={"q": "MANY[24"}))
    assert "250 Create" in filtered and "11 of 250 changes match" in filtered


@pytest.mark.slow
def test_planning_again_repeats_a_change_of_ref_or_a_destroy(owner, repository, client):
    code = repository(echo())
    capsule = owner.deploy(code)
    code.git("checkout", "-qb", "next")
    commit = code.commit({"main.tf": echo('"two"')})
    revision = owner.run(owner.revise(capsule, "next").planRunId)

    def again(run):
        client(owner).post(f"/runs/{run.id}/cancel")
        made = client(owner).post(f"/runs/{run.id}/again").url.path.rpartition("/")[2]
        assert made != run.id
        return owner.wait(owner.run(made))

    assert again(revision).resolvedCommit == commit
    destroy = owner.wait(owner.call("DELETE", f"/capsules/{capsule.id}").run)
    assert again(destroy).type == "destroy_plan"


def lines(before, after):
    found = shown(ValueChange(path="x", action="update", before=before, after=after)).lines
    return [(line.kind, line.text.strip()) for line in found if line.kind != "same"]


def test_json_in_a_string_is_compared_line_by_line_with_every_digit():
    assert lines('{"a":1,"n":1.00000000000000000001}', '{"a":1,"n":1.00000000000000000002}') == [
        ("removed", '"n": 1.00000000000000000001'),
        ("added", '"n": 1.00000000000000000002'),
    ]


def test_a_change_that_cannot_be_seen_is_made_visible():
    assert lines("a\nb", "a\r\nb") == [("removed", "a"), ("added", "a\\r")]
    assert lines("a\nb", "a\nb\n") == [("added", "")]
    assert lines("a\nb", "a\n\u202eb")[1] == ("added", "\\u202eb")
    assert lines("a\nb", "a\nb\U000e0041")[1] == ("added", "b\\U000e0041")
    assert lines('{"a":\n1}', '{"a":\n 1}') == [("removed", "1}"), ("added", "1}")]


texts = st.lists(st.sampled_from("aaaaabc"), min_size=2, max_size=40)


@given(texts, texts)
def test_a_line_diff_leads_from_the_old_text_to_the_new(old, new):
    change = ValueChange(path="x", action="update", before="\n".join(old), after="\n".join(new))
    rest, rebuilt = iter(old), []
    for line in shown(change).lines:
        if line.kind == "gap":
            rebuilt += [next(rest) for _ in range(line.skipped)]
            continue
        assert line.kind == "added" or next(rest) == line.text
        rebuilt += [] if line.kind == "removed" else [line.text]
    assert rebuilt == new and not list(rest)


@pytest.mark.slow
def test_a_moved_statement_and_a_repeated_warning_each_show_once(owner, repository, client):
    def module(*names):
        statements = ", ".join(f'{{ Sid = "{name}", Action = "{name}:*" }}' for name in names)
        check = 'check "it" {\n  assert {\n    condition = terraform_data.it.input == ""\n'
        check += '    error_message = "Look at this."\n  }\n}\n'
        return thing("it", f"jsonencode({{ Statement = [{statements}] }})") + check

    code = repository(module("read", "deny"))
    capsule = owner.deploy(code)
    code.commit({"main.tf": module("deny", "read")})
    run = owner.apply(owner.plan(capsule))

    page = client(owner).get(f"/runs/{run.id}")
    assert words(page).count("until now at [") == 1 and "<ins> " not in page.text
    warnings = owner.get(f"/runs/{run.id}/logs").diagnostics
    assert sum("Look at this." in (item.get("detail") or "") for item in warnings) == 1
