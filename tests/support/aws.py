"""The AWS provider, and moto on loopback for it to call."""

import io
import re
import threading
from urllib.parse import parse_qsl

import pytest

from tests.support import programs
from tests.support.repository import block


@pytest.fixture
def moto():
    # Imported here, so that runs without this test do not pay for it.
    from moto.core.base_backend import BackendDict
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    BackendDict.reset()  # moto keeps its buckets for as long as the process lives
    application, signers = DomainDispatcherApplication(create_backend_app), set()

    def noting_who_signed(environ, start):
        signed = environ.get("HTTP_AUTHORIZATION", "")
        signers.update(re.findall(r"Credential=([\w-]+)/\d+/([\w-]+)/(\w+)", signed))
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"] = io.BytesIO(body)
        if b"Action=AssumeRoleWithWebIdentity" in body:
            service.exchanges.append(dict(parse_qsl(body.decode())))
        return application(environ, start)

    service = make_server("127.0.0.1", 0, noting_who_signed, threaded=True)
    service.url, service.signers = f"http://127.0.0.1:{service.port}", signers
    service.exchanges = []
    threading.Thread(target=service.serve_forever, args=[0.02]).start()
    yield service
    service.shutdown()


def provider(mirror, moto):
    programs.add_to_mirror(mirror, "aws", "6.46.0")
    url = f'"{moto.url}"'
    return block(
        'provider "aws"',
        block("endpoints", **dict.fromkeys(("dynamodb", "ec2", "iam", "sts"), url)),
        region='"eu-west-1"',
        access_key='"testing"',
        secret_key='"testing"',
        skip_metadata_api_check="true",
        http_proxy=url,  # so that a call to any other host ends at moto too
        https_proxy=url,
    )
