"""Translating messages that the API words, sentence by sentence, around the names in them."""

import re
from collections.abc import Callable
from functools import cache

from takosumi.web.pages.common_refusals import SENTENCES

_LONGEST = 400  # a longer one is OpenTofu's or a program's


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    return {
        sentence: re.compile(re.sub(r"%\\\((\w+)\\\)s", r"(?P<\1>.+?)", re.escape(sentence)))
        for sentence in SENTENCES
        if "%(" in sentence
    }


def _sentence(text: str, gettext: Callable[[str], str]) -> str:
    if not text.strip() or len(text) > _LONGEST:
        return text
    if (whole := gettext(text)) != text:
        return whole
    for sentence, pattern in _patterns().items():
        if found := pattern.fullmatch(text):
            return gettext(sentence) % found.groupdict()
    return text


def translated(message: str, gettext: Callable[[str], str]) -> str:
    if message and (whole := gettext(message)) != message:
        return whole
    return "".join(_sentence(part, gettext) for part in re.split(r"(?<=\.)(\s+)", message))
