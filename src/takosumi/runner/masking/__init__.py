"""Taking secrets out of text. It stops accidents, not a module that sets out to leak."""

import copy
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from takosumi.runner.masking.search import Search, pieces
from takosumi.runner.masking.spellings import FULL_LINE, WIDTHS, spellings, wrapped_base64
from takosumi.schemas.common import Diagnostic
from takosumi.secrecy import REDACTED, net, shapes
from takosumi.secrecy.credentials import leaves
from takosumi.secrecy.net import Secret

_INSTANCE_KEY = re.compile(r'(?<=\[")(?:[^"\\]|\\.)*(?="\])')
_ENCODED = re.compile(rf"(?:[A-Za-z0-9+/=]++|{re.escape(REDACTED)})++")
_ESCAPE = re.compile(r"(?:\\[nrt]|%\w\w|\[[\d;]*m)$")


def _stands_alone(text: str, start: int, pattern: str) -> bool:
    """A word or a number is not looked for inside a longer one: `test` is not in `latest`."""
    if len(pattern) > 16 or not (pattern.isdigit() or (pattern.isalpha() and pattern.isascii())):
        return True
    end = start + len(pattern)
    before, after = text[max(start - 8, 0) : start], text[end : end + 1]
    return not after.isalnum() and (not before[-1:].isalnum() or bool(_ESCAPE.search(before)))


def _is_whole_token(text: str, start: int, pattern: str) -> bool:
    """`holiday-2024` does not stand in clear in `summer-holiday-2024x`."""
    end = start + len(pattern)
    around = text[max(start - 1, 0) : start] + text[end : end + 1]
    joins = "-_" if shapes.is_distinctive(pattern) else ""
    return not any(character.isalnum() or character in joins for character in around)


class _Layer:
    """Secrets that became known together. Adding more does not index these again."""

    def __init__(self, secrets: list[Secret], in_clear: str) -> None:
        self.secrets = secrets
        self.whole = {secret.text: secret for secret in secrets if secret.unmarked}
        self._owners: dict[int, Secret] = {}  # by a pattern's hash, which is far smaller than it
        self._search = Search(self._patterns())
        self.public = set[str]()
        seen = Counter(
            hash(pattern)
            for start, pattern, secret in self._matches(in_clear)
            if pattern != secret.text or _is_whole_token(in_clear, start, pattern)
        )
        for key, count in seen.items():
            if not self._owners[key].certain and count > self._owners[key].committed:
                del self._owners[key]
        for secret in secrets if seen else ():
            if all(
                key in seen and key not in self._owners for key in map(hash, pieces(secret.text))
            ):
                self.public.add(secret.text)

    def _patterns(self) -> Iterator[str]:
        # Of several with one spelling, the one that is least easily made public owns it.
        searched = sorted(self.secrets, key=lambda secret: (secret.certain, secret.committed))
        for secret in (secret for secret in searched if len(secret.text) >= net.SHORTEST):
            lines = list(wrapped_base64(secret.text))
            patterns = [piece for form in spellings(secret.text) for piece in pieces(form)]
            self._owners |= dict.fromkeys(map(hash, [*patterns, *lines]), secret)
            yield from patterns
            yield from (line for line in lines if not FULL_LINE.fullmatch(line))

    def _matches(self, text: str) -> Iterator[tuple[int, str, Secret]]:
        lines = ((line.start(), line[0]) for line in FULL_LINE.finditer(text))
        for start, pattern in chain(self._search.matches(text), lines):
            secret = self._owners.get(hash(pattern))
            if secret and (pattern != secret.text or _stands_alone(text, start, pattern)):
                yield start, pattern, secret

    def find(self, text: str) -> Iterator[tuple[shapes.Span, Secret]]:
        if secret := self.whole.get(text.strip()):
            yield (0, len(text)), secret
        for start, pattern, secret in self._matches(text):
            if secret.text not in self.public:
                yield (start, start + len(pattern)), secret


class Masker:
    """It hides its secrets, and whatever has the shape of a credential."""

    def __init__(self, secrets: Iterable[Secret] = (), in_clear: str = "") -> None:
        """A secret that stands in `in_clear` is public, and is not searched for."""
        self.in_clear = in_clear
        self._layers: list[_Layer] = []
        self._add(secrets)

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> "Masker":
        """For what is known to be secret without more ado: a token, or an instance key."""
        return cls(Secret(text, "connection", unmarked=True) for text in texts if text)

    def _add(self, secrets: Iterable[Secret]) -> None:
        """Without those that would hide nothing more."""
        known = {secret.text: secret for secret in self.secrets}
        public, new = self.public, dict[str, Secret]()
        for secret in secrets:
            old = new.get(secret.text) or known.get(secret.text)
            merged = old.with_claims_of(secret) if old else secret
            is_settled = old and secret.text not in new and secret.text not in public
            if merged != old and not (
                is_settled and merged.unmarked == known[secret.text].unmarked
            ):
                new[secret.text] = merged
        if new:
            self._layers = [*self._layers, _Layer(list(new.values()), self.in_clear)]

    def plus(self, secrets: Iterable[Secret]) -> "Masker":
        """Itself, if it knew them all."""
        larger = copy.copy(self)
        larger._add(secrets)
        return self if larger._layers is self._layers else larger

    @property
    def secrets(self) -> list[Secret]:
        return [secret for layer in self._layers for secret in layer.secrets]

    @property
    def public(self) -> set[str]:
        """The texts that it was given, and found to stand in clear."""
        hidden = {s.text for la in self._layers for s in la.secrets if s.text not in la.public}
        return {text for layer in self._layers for text in layer.public} - hidden

    def find(self, text: str) -> Iterator[tuple[shapes.Span, Secret | None]]:
        """With None for what only its shape gives away."""
        for layer in self._layers:
            yield from layer.find(text)
        yield from ((span, None) for span in shapes.credential_spans(text))

    def found_in(self, value: Any) -> Iterator[Secret | None]:
        for path, leaf in leaves(value):
            texts = [*path, *([] if leaf is None or isinstance(leaf, bool) else [str(leaf)])]
            yield from (secret for text in texts for _, secret in self.find(text))

    def held_by(self, document: str) -> set[str]:
        """The texts of its secrets that a JSON document holds, in any spelling."""
        found = {secret.text for layer in self._layers for _, secret in layer.find(document)}
        whole = {text for layer in self._layers for text in layer.whole} - found
        return found | {text for text in whole if json.dumps(text) in document}

    def hidden_parts(self, text: str) -> list[str]:
        spans = shapes.merged([span for span, _ in self.find(text)])
        return [text[start:end] for start, end in spans]

    def text(self, text: str) -> str:
        spans = [span for span, _ in self.find(text)]
        return shapes.redact(text, spans) if spans else text

    def across_lines(self, lines: list[str]) -> list[str]:
        """Masked log lines, less any secret that `base64` has wrapped from one into the next."""
        lines = list(lines)
        for at in range(1, len(lines)):
            first, second = lines[at - 1].rpartition(" "), lines[at].rpartition(" ")
            is_full = len(first[2]) >= min(WIDTHS) or REDACTED in first[2]
            if is_full and _ENCODED.fullmatch(first[2] + second[2]):
                cut = len(first[2])
                spans = [s for s, _ in self.find(first[2] + second[2]) if s[0] < cut < s[1]]
                for start, end in shapes.merged(spans):
                    lines[at - 1] = "".join((*first[:2], first[2][:start], REDACTED))
                    lines[at] = "".join((*second[:2], REDACTED, second[2][end - cut :]))
        return lines

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.value(value[raw]) for raw, key in self.keys(value).items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        is_number = value is not None and not isinstance(value, bool)
        return REDACTED if is_number and any(self.find(str(value))) else value

    def keys(self, keys: Iterable[str]) -> dict[str, str]:
        """Each as it is shown. Two that are masked alike stay two."""
        shown, seen = {}, Counter[str]()
        for key in keys:
            seen[masked := self.text(key)] += 1
            shown[key] = masked if seen[masked] == 1 else f"{masked} ({seen[masked]})"
        return shown

    def address(self, address: str) -> str:
        """Only an instance key can come from a value. The rest is the module's own text."""
        return _INSTANCE_KEY.sub(lambda key: self.text(key[0]), address)

    def secret_keys(self, addresses: Iterable[str]) -> list[str]:
        """The instance keys that `address` would change."""
        keys = {key for address in addresses for key in _INSTANCE_KEY.findall(address)}
        return sorted(key for key in keys if self.text(key) != key)

    def diagnostic(self, item: Diagnostic) -> Diagnostic:
        texts = {"message": item.message, "detail": item.detail}
        masked = {key: self.text(text)[:20_000] for key, text in texts.items() if text}
        address = item.address and self.address(item.address)
        return item.model_copy(update=masked | {"address": address})
