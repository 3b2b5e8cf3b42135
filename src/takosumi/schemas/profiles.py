"""The three Interface profiles that clients know how to use, and the rules for their URLs."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, urljoin, urlsplit

from takosumi.schemas.interfaces import Interface, InterfaceBinding, InterfaceSpec
from takosumi.secrecy.names import meaning
from takosumi.secrecy.shapes import is_credential

_MCP_TRANSPORT = "streamable-http"
_SIGNED = {"key", "sig", "signature", "code", "jwt", "x-amz-signature", "x-goog-signature"}
# Emoji that are newer than this Python's tables, and the selector that makes one of a plain sign.
_EMOJI = re.compile("[\U0001f000-\U0001faff\ufe0f]")
_MIME_TYPE = re.compile(r"[\w!#$&^.+-]+/([\w!#$&^.+-]+|\*)", re.ASCII)
_EXTENSION = re.compile(r"\.?[A-Za-z0-9][\w.+-]*", re.ASCII)


def plain_url(value: Any, *schemes: str) -> SplitResult | None:
    """None unless it is an absolute URL without a credential, which all parsers read alike."""
    if not isinstance(value, str) or len(value) > 2048 or re.search(r"[\s\\]", value):
        return None
    try:
        url = urlsplit(value)
        has_host = bool(url.hostname) and url.port != 0
    except ValueError:
        return None
    names = [name for part in (url.query, url.fragment) for name, _ in parse_qsl(part, True)]
    is_signed = any(
        meaning(name) in ("credential", "related") or name.lower() in _SIGNED for name in names
    )
    is_plain = re.fullmatch(r"[\w.:\[\]-]+", url.netloc, re.ASCII) and value.isprintable()
    is_usable = url.scheme in schemes and has_host and is_plain
    return url if is_usable and not is_signed and not is_credential(value) else None


def resource_uri(value: Any) -> str | None:
    """A token's audience, in one spelling."""
    url = plain_url(value, "https")
    return f"https://{url.netloc.lower().removesuffix(':443')}{url.path or '/'}" if url else None


def _is_glyph(text: str) -> bool:
    has_symbol = _EMOJI.search(text) or any(unicodedata.category(c) in ("So", "Me") for c in text)
    return len(text) <= 16 and bool(has_symbol) and not set(text) & set("/.:")


def icon_of(icon: Any, runtime_url: str) -> str | None:
    """An image's URL or an emoji. None if it is neither."""
    if not isinstance(icon, str):
        return None
    if icon.startswith("/"):
        inside = not icon.startswith("//") and plain_url(f"https://host{icon}", "https")
        return urljoin(runtime_url, icon) if inside else None
    return icon if plain_url(icon, "https") or _is_glyph(icon) else None


def _display(display: Any, url: str) -> Iterator[str]:
    if not isinstance(display, dict):
        yield "document.display must be an object"
        return
    for key in ("title", "description", "category"):
        if not isinstance(display.get(key, ""), str):
            yield f"document.display.{key} must be text"
    if type(display.get("sortOrder", 0)) not in (int, float, Decimal):
        yield "document.display.sortOrder must be a number"
    if "icon" in display and icon_of(display["icon"], url) is None:
        yield "document.display.icon must be an HTTPS URL, a path that starts with /, or an emoji"


def _mcp(document: dict[str, Any], url: SplitResult) -> Iterator[str]:
    if document.get("transport") != _MCP_TRANSPORT:
        yield f"document.transport must be {_MCP_TRANSPORT}"


def _surface(document: dict[str, Any], url: SplitResult) -> Iterator[str]:
    if document.get("launcher") is not True:
        yield "document.launcher must be true"


def _file_handler(document: dict[str, Any], url: SplitResult) -> Iterator[str]:
    if url.path.split("/").count(":id") != 1:
        yield "openUrl must have one path segment :id"
    selectors = [
        item
        for key, pattern in (("mimeTypes", _MIME_TYPE), ("extensions", _EXTENSION))
        if isinstance(document.get(key), list)
        for item in document[key]
        if isinstance(item, str) and pattern.fullmatch(item)
    ]
    if not selectors:
        yield "document needs a valid entry in mimeTypes or extensions"


@dataclass(frozen=True)
class Profile:
    type: str
    version: str
    url_input: str
    permission: str
    deliveries: tuple[str, ...]
    rules: Callable[[dict[str, Any], SplitResult], Iterator[str]]

    def problems(self, spec: InterfaceSpec, resolved: dict[str, Any]) -> list[str]:
        url = plain_url(resolved.get(self.url_input), "http", "https")
        if (spec.type, spec.version) != (self.type, self.version):
            return [f"it is not {self.type} {self.version}"]
        if (
            self.url_input not in (spec.inputs or {})
            or url is None
            or "#" in resolved[self.url_input]
        ):
            return [
                f"inputs.{self.url_input} must be an HTTP(S) URL without credentials or fragment"
            ]
        if not isinstance(spec.document, dict):
            return ["document must be an object"]
        display = _display(spec.document.get("display", {}), url.geturl())
        return [*self.rules(spec.document, url), *display]

    def is_usable(self, interface: Interface, binding: InterfaceBinding) -> bool:
        status, delivery = interface.status, binding.spec.delivery
        return (
            (status.phase, status.observed_generation)
            == ("Resolved", interface.metadata.generation)
            and not self.problems(interface.spec, status.resolved_inputs or {})
            and (binding.status.phase, binding.spec.interface_id)
            == ("Ready", interface.metadata.id)
            and binding.status.observed_interface_revision == status.resolved_revision > 0
            and binding.spec.subject_ref.kind == "Principal"
            and self.permission in binding.spec.permissions
            and delivery.type in self.deliveries
            and not (delivery.credential_ref or delivery.options)
        )

    def url(self, interface: Interface) -> str:
        resolved = interface.status.resolved_inputs or {}
        if problems := self.problems(interface.spec, resolved):
            raise ValueError(f"{interface.metadata.name} cannot be used: {problems[0]}.")
        return str(resolved[self.url_input])


MCP_SERVER = Profile("mcp.server", "2025-11-25", "endpoint", "mcp.invoke", ("none", "oauth2"), _mcp)
UI_SURFACE = Profile("interface.ui.surface", "1", "url", "ui.open", ("none",), _surface)
FILE_HANDLER = Profile(
    "interface.file.handler", "1", "openUrl", "file.open", ("none",), _file_handler
)
PROFILES = {(p.type, p.version): p for p in (MCP_SERVER, UI_SURFACE, FILE_HANDLER)}


def why_no_tokens(spec: InterfaceSpec) -> str | None:
    """For an Interface of a known type whose clients would never present a token."""
    profile = next((known for known in PROFILES.values() if known.type == spec.type), None)
    if profile and "oauth2" not in profile.deliveries:
        return f"A Binding to an {spec.type} delivers only none."
    transport = spec.document.get("transport") if isinstance(spec.document, dict) else None
    if profile is MCP_SERVER and transport != _MCP_TRANSPORT:
        return f"oauth2 needs document.transport to be {_MCP_TRANSPORT}."
    return None


def file_url(handler: Interface, file_id: str) -> str:
    """Where a file handler opens one file."""
    if file_id in ("", ".", ".."):
        raise ValueError("A file id cannot be empty or only dots.")
    url = urlsplit(FILE_HANDLER.url(handler))
    segments = (quote(file_id, safe="") if part == ":id" else part for part in url.path.split("/"))
    return url._replace(path="/".join(segments)).geturl()
