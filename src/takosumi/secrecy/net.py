"""The secrets that other text is searched for, because a copy of a value can lose its mark."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import unquote

from takosumi.secrecy import names, shapes
from takosumi.secrecy.credentials import Field, fields

Origin = Literal["variable", "connection", "server", "attribute", "output"]
SHORTEST = 4
# `name: value` or `name = value`. The value is only looked ahead at, since it may hold others.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,128}+)["']?[ \t]{0,64}+(?:=|:(?!//))[ \t]{0,64}+"""
    r"""(?=(?:[|>][+-]?\s{1,128}+)?(?:"([^"\n]{1,512})"|'([^'\n]{1,512})'|([^\s{\["'].{0,511})))"""
)
_COMMENT = re.compile(r"\s[#;]")
_END_IN_LINE = re.compile(r"[\s,}&]")
_URL_TOKEN = re.compile(r"https?://\S{1,512}/([\w-]{16,})")
_LONG = 20
_URL_PASSWORD = re.compile(r"(?:^|://)[^\s/:@]{0,256}:([^\s/]{1,256})@")


@dataclass(frozen=True, slots=True, repr=False)
class Secret:
    text: str
    origin: Origin
    name: str = ""  # of the variable, Connection value, attribute or Output
    # No mark hides it in place, so a value that equals it is hidden however ordinary it is.
    unmarked: bool = False
    # The commit gives it its value, so one place there does not make it public.
    committed: bool = False
    # It is certainly a credential, so no place in the commit makes it public.
    certain: bool = False

    def with_claims_of(self, other: "Secret") -> "Secret":
        """For one text that is secret for two reasons."""
        return replace(
            self,
            unmarked=self.unmarked or other.unmarked,
            committed=self.committed or other.committed,
            certain=self.certain or other.certain,
        )


def _settings(text: str) -> Iterator[Field]:
    """Of a YAML, INI or .env file, or of one within a script, which no parser would take."""
    for name, double, single, bare in _SETTING.findall(text):
        for value in {double or single or _COMMENT.split(bare)[0], _END_IN_LINE.split(bare)[0]}:
            yield from fields(value, name)


def _inner(field: Field) -> Iterator[str]:
    """The password or token in a URL, and the credentials in a file."""
    text = field.text
    yield from _URL_PASSWORD.findall(text) if "@" in text else ()
    yield from (text[start:end] for start, end in shapes.credential_spans(text))
    if (url := _URL_TOKEN.fullmatch(text)) and shapes.looks_generated(url[1]):
        yield url[1]
    for part in field.inner or _settings(text):
        if part.is_named_credential or (_is_random(part) and " " not in part.text):
            yield part.text


def _is_random(field: Field) -> bool:
    return _is_telling(field) and shapes.looks_random(field.text)


def _is_telling(field: Field) -> bool:
    """For a part of something secret, whose other parts may be a port, a host or a region."""
    is_plain = field.meaning == "plain" and not names.mentions_secret(field.name)
    if is_plain and not names.identifies(field.name):  # `database` may say whose password it is
        is_plain = not shapes.looks_generated(field.text)
    return not is_plain and shapes.is_distinctive(field.text) and not shapes.is_address(field.text)


def _caught(
    found: Iterable[Field],
    is_wanted: Callable[[Field], bool],
    origin: Origin,
    name: str,
    *,
    unmarked: bool = False,
    committed: bool = False,
) -> Iterator[Secret]:
    for field in found:
        text, is_named = field.text, field.is_named_credential
        if text and (is_named or is_wanted(field)):
            certain = is_named and shapes.looks_random(text)
            is_own = unmarked and (is_named or not field.path or field.meaning != "plain")
            if len(text) >= SHORTEST or (is_own and not shapes.is_number(text)):
                yield Secret(text, origin, name, is_own, committed, certain)
            inner = list(_inner(field))
        else:
            inner = [text[start:end] for start, end in shapes.credential_spans(text)]
            inner += [part.text for part in field.inner if part.is_named_credential]
        for part in {form for it in inner for form in (it, unquote(it))} - {text}:
            if len(part) >= SHORTEST:
                yield Secret(part, origin, name, False, committed, shapes.looks_random(part))


def of_variable(
    name: str, value: Any, *, marked: bool, given_as_secret: bool = False, committed: bool = False
) -> list[Secret]:
    """`marked` is a variable that the module declares sensitive or ephemeral."""
    found = list(fields(value, name))
    # A map has to be given as a secret if one of its URLs has a password. The rest is not secret.
    is_carrier = (
        not marked
        and names.meaning(name) != "credential"
        and any(field.path and shapes.is_credential(field.text) for field in found)
    )

    def is_wanted(field: Field) -> bool:
        if not (marked or given_as_secret):
            return False
        text, is_plain = field.text, field.meaning == "plain"
        if text in ("true", "false"):
            return False
        if not field.path:  # a mark hides a user's name in place. Elsewhere it is just a word.
            is_word = is_plain and not shapes.is_distinctive(text)
            return not (marked and (is_word or shapes.is_number(text)))
        if is_carrier:
            is_long = _is_telling(field) and len(text) >= _LONG and " " not in text
            return (is_long or _is_random(field)) and not shapes.is_credential(text)
        if marked or is_plain or shapes.is_address(text):
            return _is_telling(field)
        # Nothing hides these in place.
        return len(text) >= (6 if shapes.is_number(text) else SHORTEST)

    caught = _caught(found, is_wanted, "variable", name, unmarked=not marked, committed=committed)
    return list(caught)


def of_credential(name: str, text: str, origin: Origin = "connection") -> list[Secret]:
    """A value or a file that exists to be a credential, such as a Connection's."""
    if names.is_setting(name) and not shapes.is_credential(text) and "?" not in text:
        return []

    def is_wanted(field: Field) -> bool:
        is_switch = field.text.lower() in ("true", "false", "null", "none")
        return not is_switch and not (shapes.is_number(field.text) and len(field.text) < 6)

    return list(_caught(fields(text, name), is_wanted, origin, name))


def of_environment(env: Mapping[str, str]) -> list[Secret]:
    """The server's proxies and a runner profile's `env` are settings, but may hold credentials."""
    found: list[Secret] = []
    for name, text in env.items():
        found += _caught(fields(text, name), lambda _: False, "server", name)
        if name.lower().endswith("_proxy"):  # its scheme may be left out
            passwords = {form for it in _URL_PASSWORD.findall(text) for form in (it, unquote(it))}
            found += [Secret(it, "server", name) for it in passwords]
    return found


def of_marked(
    origin: Origin, name: str, value: Any, identifiers: Container[str]
) -> Iterator[Secret]:
    """What OpenTofu marks in a plan or state. A mark spreads to all that is built from a value.

    `identifiers` are the ids, names and addresses that resources hold without a mark.
    """

    def is_wanted(field: Field) -> bool:
        return _is_telling(field) and field.text not in identifiers

    return _caught(fields(value), is_wanted, origin, name)


def of_plain_output(name: str, value: Any, identifiers: Container[str]) -> Iterator[Secret]:
    """One such as `db_password`, whose author forgot the mark."""
    found = (f for f in fields(value, name) if f.meaning == "credential")
    return _caught((f for f in found if f.text not in identifiers), lambda _: False, "output", name)


def plain_texts(values: Mapping[str, Any]) -> Iterator[str]:
    """What members can read of ordinary variables."""
    return (field.text for field in fields(dict(values)) if not field.holds_named_credential)
