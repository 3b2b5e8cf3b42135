"""Which files are a module's, what a comment can hold, and when a call is tried again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from takosumi.base.ids import now
from takosumi.base.network import Guard
from takosumi.integrations.forges.http import Api, ForgeError
from takosumi.schemas.pull_requests import PullRequest, PullRequestSetup
from takosumi.workflows.pull_requests import links, report
from tests.pull_requests.forges import TOKEN


def comment(text, capsules=1, resources=1):
    times = {"created_at": now(), "updated_at": now(), "workspace_id": "ws"}
    finding = {"rule": "rule", "effect": "warn", "message": text, "addresses": [text] * 5}
    broken = {"rule": "other", "effect": "deny", "message": "", "error": "marker-value"}
    run = times | {
        "id": "run_1",
        "type": "plan",
        "status": "succeeded",
        "created_by": "system",
        "environment": text,
        "has_changes": True,
        "summary": {"add": 0, "change": 0, "destroy": resources},
        "changes": {"destroy": resources},
        "plan_resources": [{"address": text, "type": "t", "actions": ["delete"]}] * resources,
        "policy_findings": [finding, broken],
    }
    facts = {"id": "pull", "source_id": "src", "number": 1, "status": "planned", "is_behind": False}
    plans = [{"name": text, "run": run}] * capsules
    pull = PullRequest(**times, **facts, head_commit="a" * 40, title=text, plans=plans)
    return report.comment("https://site.test", pull, "https://site.test/pull")


def outside_code(text):
    blocks = MarkdownIt().parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    return [(t.type, "" if t.type == "code_inline" else t.content) for t in tokens]


TRICKS = ["`", "``", "\n", "\r", "\u2028", "/merge", "@all", "\\", "<b>", "[a](b)", "|", " ", "#1"]


@given(st.lists(st.sampled_from(TRICKS) | st.text(max_size=3), max_size=8).map("".join))
def test_repository_text_stays_inside_code_and_starts_no_line(text):
    body = comment(text)

    assert outside_code(body) == outside_code(comment("plain")) and "marker-value" not in body
    assert not any(line.lstrip().startswith("/") for line in body.splitlines())


@pytest.mark.parametrize(("capsules", "resources"), [(1, 5000), (30, 60), (150, 1)])
def test_a_comment_fits_every_forge_and_keeps_its_totals(capsules, resources):
    body = comment("長" * 300, capsules, resources)

    assert len(body.encode()) <= report.LARGEST_COMMENT < 65_000 and "not listed here" in body
    assert f"{capsules * resources} to destroy" in body.partition("\n")[0]


def test_a_failed_call_says_whether_and_when_to_try_again(new_forge):
    forge = new_forge(None)
    api = Api(forge.url, Guard(operator=True), TOKEN)

    for method, answer, is_transient, pause in [
        ("GET", (403, "Resource not accessible", {"x-ratelimit-remaining": 4999}), False, 0),
        ("GET", (301, "", {"Location": f"{forge.url}/user"}), False, 0),
        ("GET", (504, "", {}), True, 0),
        ("POST", (504, "", {}), True, 60),
        ("POST", (403, "You have exceeded a secondary rate limit.", {}), True, 60),
        ("POST", (403, "", {"Retry-After": 7}), True, 7),
        ("GET", (429, "", {"RateLimit-Remaining": 0, "RateLimit-Reset": 10**12}), True, 3600),
    ]:
        forge.faults = {"/user": lambda _, answer=answer: answer}
        with pytest.raises(ForgeError) as caught:
            api.call(method, "/user")
        assert (caught.value.is_transient, caught.value.pause) == (is_transient, pause), answer


def test_the_api_and_the_repository_are_told_from_a_sources_url():
    for forge, url, api, name in [
        ("github", "https://github.com/a/b.git", "https://api.github.com", "a/b"),
        ("github", "git@github.com:a/.b.git", "https://api.github.com", "a/.b"),
        ("github", "https://hub.test/a/b/", "https://hub.test/api/v3", "a/b"),
        ("gitlab", "ssh://git@lab.test:2222/a/b/c.git", "https://lab.test/api/v4", "a/b/c"),
        ("gitea", "https://tea.test:3000/git/a/b", "https://tea.test:3000/git/api/v1", "a/b"),
    ]:
        found, repository = links.api_and_repository(
            url, PullRequestSetup(forge=forge, connection_id="c")
        )
        assert (found.text, repository) == (f"{api}/", name)
