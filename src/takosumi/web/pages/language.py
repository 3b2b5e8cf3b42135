"""The languages of the pages. Messages are written in English; locales/ holds the others."""

import io
from functools import cache

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from babel.support import Translations
from fastapi import Request

from takosumi.web.pages import assets

LANGUAGES = {"en": "English", "ja": "日本語"}
COOKIE = "takosumi_language"


@cache
def translations(language: str) -> Translations:
    """Every .po file of the language, so that each group of pages can have its own."""
    catalog = read_po(io.BytesIO(), language)
    for path in assets.find(f"locales/{language}/*.po"):
        with path.open("rb") as file:
            for message in read_po(file, language, abort_invalid=True):
                if message.id:
                    catalog[message.id] = message
    compiled = io.BytesIO()
    write_mo(compiled, catalog)
    compiled.seek(0)
    return Translations(compiled)


def _weight(parameters: str) -> float:
    try:
        return float(parameters.strip().removeprefix("q=") or 1)
    except ValueError:
        return 0


def language_of(request: Request) -> str:
    if (chosen := request.cookies.get(COOKIE, "")) in LANGUAGES:
        return chosen
    offers = (item.partition(";") for item in request.headers.get("accept-language", "").split(","))
    weighed = [(tag.strip().lower().partition("-")[0], _weight(rest)) for tag, _, rest in offers]
    known = [(code, weight) for code, weight in weighed if code in LANGUAGES and weight > 0]
    return max(known, key=lambda offer: offer[1], default=("en", 1))[0]
