"""Notifications, from the event to receivers on loopback."""

import json
from datetime import datetime, timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from takosumi.base.ids import now
from takosumi.base.jobs import Jobs
from takosumi.ledger.tables.notifications import NotificationRow
from tests.support.leaks import leaks_in, stored
from tests.support.programs import eventually
from tests.support.receivers import TOKEN, http_receiver, mail_receiver
from tests.support.repository import block, echo, variable


def add(api, url, name="hook", kind="webhook", **rest):
    body = {"name": name, "kind": kind, "url": url} | rest
    return api.post(f"{api.home}/notification-channels", body, 201)


def log(api, **query):
    return api.get(f"{api.home}/notifications", **query).notifications


def told(api, made):
    """Once nothing waits, oldest first."""
    eventually(lambda: all(entry.status != "pending" for entry in log(api)))
    return [entry.event.type for entry in reversed(log(api, channelId=made.channel.id))]


def tried(api, made):
    queued = api.post(f"/notification-channels/{made.channel.id}/test", status=202).notification
    return api.call(
        "GET", f"/notifications/{queued.id}", headers={"Prefer": "wait=60"}
    ).notification


@pytest.mark.slow
def test_reviews_and_failures_reach_a_webhook_chat_and_mail_without_values_or_markup(
    server, api, repository, receiver
):
    hostile, value = "@channel <!here> [x](y) *b*", "the-value-of-a-variable"
    failing = block('provisioner "local-exec"', command='"echo @channel ${var.v}; false"')
    code = repository(variable("v") + block('resource "terraform_data" "it"', failing))
    with http_receiver() as chat, mail_receiver() as mail:
        hook = add(api, receiver.url, environments=["*channel*"])
        add(api, f"mmost://{chat.host}/{TOKEN}", "chat", "apprise")
        mailto = f"mailto://{mail.host}?from=tofu@example.test&to={TOKEN}@example.test"
        add(api, mailto, "mail", "apprise", events=["run.failed"])
        elsewhere = add(api, receiver.url, "staging", environments=["staging"])

        run = api.install(code, variables={"v": value}, capsule={"environment": hostile})
        assert told(api, hook) == ["plan.needs_review"]
        api.apply(run, expect="failed")
        assert told(api, hook) == ["plan.needs_review", "run.failed"]

    assert told(api, elsewhere) == [] and {entry.status for entry in log(api)} == {"delivered"}
    review, failure = (
        Webhook(hook.signingSecret).verify(r.body, r.headers) for r in receiver.received
    )
    assert review["data"]["run"]["summary"] == {"add": 1, "change": 0, "destroy": 0}
    assert failure["data"]["url"] == f"{server.url}/runs/{run.id}"
    assert failure["data"]["run"]["errorCode"] == api.run(run.id).errorCode
    (letter,), texts = mail.received, [request.json.text for request in chat.received]
    assert letter["Subject"] == "The apply of app in channel-here-x-y-b failed"
    assert texts[0].startswith("The plan of app in channel-here-x-y-b needs review")
    for text in (*texts, letter.get_content()):
        assert failure["data"]["url"] in text and not {*"@<[*`"} & {*text}
    assert value not in json.dumps([review, failure, texts, letter.get_content()])
    shown = {"answers": "".join([*api.seen, json.dumps(api.get(f"{api.home}/activity"))]).encode()}
    assert leaks_in(stored(server) | shown, [TOKEN, receiver.host]) == set()
    assert leaks_in(stored(server), [hook.signingSecret]) == set()


@pytest.mark.slow
def test_a_receiver_that_hangs_or_fails_holds_up_no_run_and_is_tried_again_later(
    server, api, repository, receiver
):
    def after(attempts):
        eventually(lambda: log(api)[-1].attempts == attempts)
        return log(api)[-1]

    def hurry(entry):
        with server.database.write() as db:
            db.update(NotificationRow, entry.id, next_attempt_at=now())
            Jobs(server.database).enqueue(db, "outbound", "notify", entry.id, key=entry.channelId)

    hook = add(api, receiver.url)
    receiver.answers += [(429, {"Retry-After": "3600"}), (503, {}), (204, {})]
    receiver.answering.clear()
    capsule = api.capsule(api.install(repository(echo())).capsuleId)
    eventually(lambda: receiver.received)
    assert api.wait(api.post(f"/sources/{capsule.sourceId}/sync", {}).run).status == "succeeded"
    receiver.answering.set()

    waiting = after(1)
    assert (waiting.status, waiting.detail) == ("pending", "The receiver answered 429.")
    assert datetime.fromisoformat(waiting.nextAttemptAt) > now() + timedelta(minutes=50)
    hurry(waiting)
    hurry(after(2))
    assert after(3).status == "delivered"
    assert [request.headers["webhook-id"] for request in receiver.received] == [waiting.id] * 3

    # The first retry comes by itself, and finds that the plan has been applied meanwhile.
    receiver.answers.append((500, {}))
    receiver.answering.clear()
    run = api.plan(capsule, sync=False)
    eventually(lambda: len(receiver.received) == 4)
    api.apply(run)
    receiver.answering.set()
    told(api, hook)
    assert (log(api)[0].status, log(api)[0].attempts) == ("dropped", 1)


@pytest.mark.slow
def test_from_the_command_line_a_channel_is_added_tested_changed_and_removed(api, cli, receiver):
    def signed_by(secret):
        try:
            return Webhook(secret).verify(receiver.received[-1].body, receiver.received[-1].headers)
        except WebhookVerificationError:
            return None

    cli("notify", "add", "hook", "--kind", "webhook", code=2)
    first = cli("notify", "add", "hook", "--kind", "webhook", notify_url=receiver.url).out.strip()
    cli("notify", "add", "hook", "--kind", "webhook", notify_url=receiver.url, code=1)
    second = cli("notify", "rotate-secret", "hook").out.strip()
    assert "200" in cli("notify", "test", "hook").out
    assert signed_by(first)["type"] == signed_by(second)["type"] == "channel.tested"

    third = cli("notify", "rotate-secret", "hook", "--overlap-hours", 0).out.strip()
    cli("notify", "edit", "hook", "--address", "-e", "prod*", notify_url=f"{receiver.url}/moved")
    receiver.answers.append((410, {}))
    cli("notify", "test", "hook", code=1)
    assert receiver.received[-1].path.endswith("/moved")
    assert signed_by(third) and not signed_by(second)
    (listed,) = cli("notify", "list", "--json").json
    assert (listed.enabled, listed.environments) == (False, ["prod*"])

    assert "turned off" in cli("notify", "log").out
    cli("notify", "edit", "hook", "--on")
    assert "200" in cli("notify", "retry", cli("notify", "log", "--json").json[0].id).out

    cli("notify", "remove", "hook")
    assert "hook" in cli("notify", "log").out and cli("notify", "list", "--json").json == []


@pytest.mark.slow
def test_only_an_operator_reaches_loopback_and_a_refusal_does_not_repeat_the_address(
    server, api, receiver
):
    admin, route = server.member(api, "admin"), f"{api.home}/notification-channels"
    channel = add(api, receiver.url).channel

    for who, kind, url, why in (
        (admin, "webhook", f"https://{receiver.host}/{TOKEN}", "loopback"),
        (admin, "apprise", f"ntfys://{receiver.host}/{TOKEN}", "loopback"),
        (api, "webhook", f"{receiver.host}/{TOKEN}", "must be like"),
        (api, "webhook", f"http://[{receiver.host}/{TOKEN}", "must be like"),
    ):
        error = who.refused(400, "POST", route, {"name": "x", "kind": kind, "url": url})
        assert why in error.message and error.details.field == "url"
    admin.refused(400, "PATCH", f"/notification-channels/{channel.id}", {"url": receiver.url})

    assert api.get(route).channels == [channel] and receiver.received == []
    assert not any(part in text for text in api.seen + admin.seen for part in (TOKEN, "127.0.0.1"))


@pytest.mark.slow
def test_a_channel_survives_key_rotation_and_a_restore_but_not_its_hosts_removal_from_the_list(
    new_server, receiver, tmp_path
):
    old, new = new_server(git_allowed_hosts=receiver.host).start(), new_server()
    api = old.sign_up().new_workspace()
    hook = add(api, receiver.url)
    old.stop()
    for server, *arguments in (
        (old, "rotate-key"),
        (old, "backup", tmp_path / "all.tar"),
        (new, "restore", tmp_path / "all.tar", "--key-file", old.data / "master.key"),
    ):
        done = server.command("admin", *arguments)
        assert done.returncode == 0, done.stderr
    assert leaks_in({"backup": (tmp_path / "all.tar").read_bytes()}, [TOKEN]) == set()
    api.http.base_url = f"{new.start().url}/api/v1"

    refused = tried(api, hook)
    assert refused.status == "failed" and refused.detail.startswith("The host is a loopback")
    new.env["TAKOSUMI_GIT_ALLOWED_HOSTS"] = receiver.host
    new.restart()
    assert tried(api, hook).status == "delivered"
    (request,) = receiver.received
    Webhook(hook.signingSecret).verify(request.body, request.headers)
