"""The process that sends: what it accepts, where it connects, and what it says."""

import ssl
import subprocess
import sys

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from takosumi.base.errors import Invalid
from takosumi.base.network import Guard
from takosumi.integrations.notifications import Outcome, OutgoingMessage, chat, send
from takosumi.schemas import codec
from tests.support.receivers import http_receiver, mail_receiver

LINK = "https://tako-sumi.test/runs/run_1"
OPERATOR = Guard(operator=True)
# A name that has no address when it is stored, and a private one when it is used.
REBINDING = """
import socket
from takosumi.integrations.notifications import child
real = socket.getaddrinfo
def look_up(host, *rest, **named):
    return real(host if named.get("flags") else "127.0.0.1", *rest, **named)
socket.getaddrinfo = look_up
child.main()
"""


def letter(url, guard=OPERATOR):
    kind = "webhook" if url.startswith("http") else "apprise"
    return OutgoingMessage(kind=kind, url=url, guard=guard, title="Title", body=f"Body\n{LINK}")


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://hooks.slack.com/services/T1/B2/c3", "Slack"),
        ("slack://xoxb-1234-1234-abc124/#ops", "Slack"),
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}", "Discord"),
        ("https://chat.googleapis.com/v1/spaces/AAA/messages?key=k&token=t", "Google Chat"),
        (
            "https://prod-1.westus.logic.azure.com:443/workflows/abc/triggers/manual/paths/invoke"
            "?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=s",
            "Microsoft Teams",
        ),
        ("tgram://123456789:abcdefg_hijklmnop/-100123", "Telegram"),
        (f"zulip://bot@team/{'a' * 32}/ops", "Zulip"),
        ("rockets://web/hook@chat.test/#ops", "Rocket.Chat"),
        ("matrixs://token@chat.test/#ops", "Matrix"),
        ("ntfys://push.test/ops", "ntfy"),
        ("gotifys://push.test/token", "Gotify"),
        ("mailtos://me:secret@mail.test?to=ops@mail.test", "Mail"),
    ],
)
def test_each_service_is_recognised_from_its_address_alone_and_gets_the_link_whole(url, name):
    service, plugin, is_plain = chat._load(url)

    assert (service.name, is_plain) == (name, False)
    (unsent,) = plugin._build_send_calls(**chat.notify_arguments(plugin, letter(url)))
    assert LINK in unsent["body"]


@pytest.mark.parametrize(
    "url",
    [
        *(f"{scheme}://hidden" for scheme in ("dbus", "syslog", "gnome", "json", "file", "https")),
        "slack://T1/B2/hidden?template=hidden.json",
        "slack://T1/B2/hidden?to=ops;%54emplate=hidden.json",
        "https://hooks.slack.com/services/T1/B2/hidden?template=hidden.json",
        "ntfys://push.test/hidden?attach=hidden.txt",
        "mmosts://chat.test/hidden?verify=no",
        "mmosts://chat.test/hidden?redirect=yes",
        "mailtos://hidden@mail.test?pgpprv=hidden.asc",
        "mailtos://hidden@mail.test?+X-Header=1",
        "discord://hidden",
        "mmosts://[hidden",
        "hidden",
    ],
)
def test_nothing_else_of_apprise_can_be_reached(url):
    with pytest.raises(Invalid) as refused:
        chat._load(url)

    assert "hidden" not in refused.value.message


@pytest.mark.slow
def test_a_name_that_turns_private_a_redirect_and_silence_lead_nowhere():
    with http_receiver() as first, http_receiver() as second, mail_receiver() as mail:
        for url in (
            f"https://turns.test:{first.server_port}/hook",
            f"mmosts://turns.test:{first.server_port}/hook",
            f"mailtos://turns.test:{mail.port}?from=a@example.test&to=b@example.test",
        ):
            argv, asked = [sys.executable, "-c", REBINDING, "60"], codec.dumps(letter(url, Guard()))
            done = subprocess.run(argv, input=asked, capture_output=True, env={}, check=True)
            outcome = Outcome.model_validate_json(done.stdout)
            assert outcome.refused and outcome.detail.startswith("The host is a loopback"), url
        assert first.received == mail.received == []

        for scheme in ("http", "mmost"):
            first.answers.append((307, {"Location": f"http://{second.host}/"}))
            outcome = send(letter(f"{scheme}://{first.host}/hook"))
            assert outcome.detail == "The receiver answered 307. Redirects are not followed."
        assert second.received == []

        first.answering.clear()
        assert "no answer in time" in send(letter(f"http://{first.host}/"), seconds=1).detail


@pytest.mark.slow
def test_certificates_and_passwords_are_checked(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def authenticate(*arguments):
        return AuthResult(success=arguments[-1].password == b"right", handled=False)

    with (
        http_receiver(tls) as web,
        mail_receiver(tls_context=tls, authenticator=authenticate) as mail,
    ):
        mailto = f"mailtos://me:right@{mail.host}?from=a@example.test&to=b@example.test"
        urls = f"https://{web.host}/hook", f"gotifys://{web.host}/token", mailto
        details = {send(letter(url)).detail for url in urls}
        assert details == {"The receiver's certificate is not trusted."}
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert "password" in send(letter(mailto.replace("right", "wrong"))).detail
        assert [send(letter(url)).ok for url in urls] == [True] * 3

    assert (len(web.received), len(mail.received)) == (2, 1)
