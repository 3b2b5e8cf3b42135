"""A private certificate authority, and a sign-in provider that verifies no address."""

import ssl
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

from tests.signin.visitor import Visitor
from tests.support.programs import eventually
from tests.support.receivers import http_receiver
from tests.support.repository import echo, shell


@pytest.fixture
def authority(tmp_path):
    """Its file as Windows saves it, and TLS for a host that it vouches for."""
    made, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    made.issue_cert("localhost", "127.0.0.1").configure_cert(tls)
    text = made.cert_pem.bytes().decode().replace("\n", "\r\n")
    (tmp_path / "company.pem").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "clean.pem").write_bytes(made.cert_pem.bytes())
    return tmp_path / "company.pem", tls


@contextmanager
def provider(tls):
    """Like Entra ID's, its tokens have no `email_verified` unless the test adds one."""
    key = ECKey.generate_key(auto_kid=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            places = ("authorization_endpoint", "token_endpoint", "jwks_uri")
            claims = {"iss": site.url, "aud": "us", "iat": (now := int(time.time()))}
            claims |= site.claims | {"exp": now + 600}
            answer = KeySet([key]).as_dict(private=False) | dict.fromkeys(places, site.url)
            answer |= {"issuer": site.url, "access_token": "unused"}
            answer["id_token"] = jwt.encode({"alg": "ES256", "kid": key.kid}, claims, key)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.socket = tls.wrap_socket(site.socket, server_side=True)
        site.url, site.claims = f"https://localhost:{site.server_port}", {}
        Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.slow
def test_one_setting_adds_an_authority_for_git_webhooks_and_runs(new_server, repository, authority):
    file, tls = authority
    api = new_server(ca_file=file).start().api()
    with http_receiver(tls) as host:
        url = f"https://localhost:{host.server_port}"
        hook = {"name": "n", "kind": "webhook", "url": f"{url}/hook"}
        api.post(f"{api.home}/notification-channels", hook)
        script = f"git ls-remote {url}/run.git; grep -c BEGIN $SSL_CERT_FILE | sed s/^/roots=/"
        run = api.apply(api.install(repository(echo("1", shell(script)))))
        api.try_install(f"{url}/sync.git", name="b", source={"name": "b"})
        api.post(
            f"/notification-channels/{api.get(f'{api.home}/notification-channels').channels[0].id}/test"
        )

        def callers():
            return {item.path.split("/")[1] for item in host.received}

        eventually(lambda: callers() == {"hook", "run.git", "sync.git"})
    assert int(api.log(run).rpartition("roots=")[2].split()[0]) > 50  # the public ones stay


def test_a_file_without_a_certificate_is_named(new_server, tmp_path):
    (tmp_path / "key.pem").write_text("hello")

    assert "no certificate" in new_server(ca_file=tmp_path / "key.pem").command("serve").stderr


def test_the_cli_heeds_ssl_cert_file_for_localhost(new_server, authority, tmp_path):
    with http_receiver(authority[1]) as host:
        where = {"URL": f"https://localhost:{host.server_port}", "TOKEN": "t"}
        env = {f"TAKOSUMI_DEPLOY_CONTROL_{name}": value for name, value in where.items()}
        new_server().command("capsules", SSL_CERT_FILE=tmp_path / "clean.pem", **env)

    assert host.received


@pytest.mark.slow
def test_an_operator_trusts_a_providers_addresses_in_named_domains(new_server, authority):
    file, tls = authority
    with provider(tls) as site:
        company = {"issuer": site.url, "client_id": "us", "trusted_email_domains": ["Example.test"]}
        company |= {"label": "Company", "sign_up_domains": ["example.test", "guests.test"]}
        server = new_server(config={"upstream_providers": {"company": company}}, ca_file=file)
        server.start()

        def gets_in(email, **claims):
            person = Visitor(server)
            sent = person.get("/oauth/upstream/authorize?provider=company").headers["location"]
            asked = dict(parse_qsl(urlsplit(sent).query))
            site.claims = {"sub": email, "email": email, "nonce": asked["nonce"]} | claims
            back = urlsplit(asked["redirect_uri"]).path
            return person.get(back, params={"code": "c", "state": asked["state"]}).is_redirect

        assert gets_in("ada@example.test") and gets_in("bo@example.test", email_verified=False)
        assert not gets_in("eve@guests.test") and not gets_in("eve@sub.example.test")
        assert gets_in("cy@guests.test", email_verified=True)
