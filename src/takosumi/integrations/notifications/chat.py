"""Chat and mail through apprise. It changes the process for good, so only `child` may use it."""

import http.client
import logging
import os
import pkgutil
import socket
import sys
from typing import Any

from apprise import AppriseAsset, NotifyFormat, NotifyType

from takosumi.base.errors import Invalid
from takosumi.base.network import Guard
from takosumi.integrations.notifications import Outcome, OutgoingMessage, outcomes
from takosumi.integrations.notifications.services import SERVICES, Service

_FORMS = ", ".join(f"{service.schemes.split()[0]}://" for service in SERVICES)


class _Watch(logging.Handler):
    """Holds every connection to the guard, and learns why a send failed: apprise only says so."""

    def __init__(self, guard: Guard, is_plain: bool) -> None:
        super().__init__()
        self._guard, self._is_plain, self._host = guard, is_plain, ""
        self.refusal: Invalid | None = None
        self.error: BaseException | None = None
        self.answer: Outcome | None = None

    def begin(self) -> None:
        get_response = http.client.HTTPConnection.getresponse

        def noting(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
            response = get_response(connection)
            self.answer = outcomes.of_response(
                response.status, response.getheader("retry-after", "")
            )
            return response

        http.client.HTTPConnection.getresponse = noting  # type: ignore[assignment,method-assign]
        logging.getLogger("apprise").addHandler(self)
        logging.getLogger("apprise").setLevel(logging.DEBUG)
        sys.addaudithook(self._audit)

    def emit(self, record: logging.LogRecord) -> None:
        self.error = self.error or sys.exception()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo":
            self._host = os.fsdecode(arguments[0]).lower()
        elif event == "socket.connect":
            try:
                self._check(*arguments)
            except Invalid as refusal:
                self.refusal = refusal
                raise

    def _check(self, connection: socket.socket, address: Any) -> None:
        """The IP address being dialled, so a name cannot change between check and use."""
        if connection.family not in (socket.AF_INET, socket.AF_INET6):
            raise Invalid("The address is not on a network.")
        self._guard.check_addresses(self._host, address[1], [address[0]])
        if self._is_plain:
            outcomes.require_encryption(self._guard, self._host, address[1])


def _parse(url: str) -> tuple[Service, Any, dict[str, Any]]:
    """An https:// address is one that a service hands out, such as Slack's incoming webhook."""
    url, scheme = url.replace("/#", "/%23"), url.partition("://")[0].lower()
    for service in SERVICES:
        if scheme in ("https", *service.schemes.split()):
            kind = pkgutil.resolve_name(f"apprise.plugins.{service.plugin}")
            if found := (kind.parse_native_url if scheme == "https" else kind.parse_url)(url):
                return service, kind, found
    raise Invalid(
        f"The address is not one of {_FORMS}, or an incoming webhook of Slack, Discord, "
        "Google Chat or Teams."
    )


def _load(url: str) -> tuple[Service, Any, bool]:
    """Also whether it is sent without TLS."""
    asset = AppriseAsset(app_id="Takosumi", app_desc="Takosumi", http_redirects=False)
    asset.image_url_mask = asset.image_url_logo = ""
    try:
        service, kind, found = _parse(url)
        if found["qsd"].keys() - {*service.parameters.split()}:
            allowed = ", ".join(service.parameters.split())
            raise Invalid(f"An address of {service.name} takes only the parameters {allowed}.")
        plugin = kind(**found, asset=asset)
    except Invalid:
        raise
    except Exception:  # its text would quote the address
        raise Invalid(
            "The address lacks a part, or has a malformed one, for its service."
        ) from None
    if service.name == "Mail":
        if not plugin.targets:
            raise Invalid("The address names no recipient. Add ?to=NAME@EXAMPLE.COM.")
        return service, plugin, plugin.secure_mode == "insecure"
    return service, plugin, found["schema"] == service.plain


def notify_arguments(plugin: Any, message: OutgoingMessage) -> dict[str, Any]:
    """For a service that takes only Markdown, apprise would escape the link and so break it."""
    is_markdown = plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    return {
        "title": message.title,
        "body": (message.body or "").replace("\n", "  \n" if is_markdown else "\n"),
        "notify_type": NotifyType(message.tone),
        "body_format": None if is_markdown else NotifyFormat.TEXT,
    }


def send(message: OutgoingMessage) -> Outcome:
    service, plugin, is_plain = _load(message.url)
    if service.self_hosted:
        host = str(getattr(plugin, "smtp_host", plugin.host)).strip("[]").lower()
        port = plugin.port or (80 if is_plain else 443)
        message.guard.check_name(host, port)
        if is_plain:
            outcomes.require_encryption(message.guard, host, port)
    if message.body is None:
        return Outcome(ok=True, detail="", service=service.name)
    os.environ["NETRC"] = os.devnull  # or requests would sign in as the server's user
    if bundle := os.environ.get("SSL_CERT_FILE"):
        os.environ["REQUESTS_CA_BUNDLE"] = bundle
    watch = _Watch(message.guard, is_plain)
    watch.begin()
    if plugin.notify(**notify_arguments(plugin, message)):
        return Outcome(ok=True, detail=f"{service.name} took the message.")
    if watch.refusal:
        raise watch.refusal
    if watch.answer and not watch.answer.ok:
        return watch.answer
    return outcomes.failure(watch.error, f"{service.name} did not take the message.")
