"""Turning a template into a response, under the headers that every page carries."""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

import jinja2
from babel.dates import format_timedelta
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from takosumi.base.ids import file_digest, now
from takosumi.diffs import text as diff_text
from takosumi.ledger.workspaces import names
from takosumi.schemas import codec
from takosumi.schemas.profiles import plain_url
from takosumi.web.errors import NO_STORE
from takosumi.web.pages import assets, once, refusals, wording
from takosumi.web.pages.language import LANGUAGES, language_of, translations

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
)
_HEADERS = NO_STORE | {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # Links carry secrets. Under no-referrer, browsers would send our own forms with Origin: null.
    "Referrer-Policy": "same-origin",
}
# For filters: an imported macro does not see the page's context.
_rendered_for: ContextVar[Request] = ContextVar("rendered_for")


@cache
def _static_url(name: str) -> str:
    return f"/static/{name}?v={file_digest(assets.STATIC[name])[-12:]}"


def _relative(moment: datetime, language: str) -> str:
    distance = moment - now()
    if abs(distance.total_seconds()) < 60:
        return translations(language).gettext("just now")
    return format_timedelta(distance, add_direction=True, threshold=1, locale=language)


def _ref_name(ref: str | None, language: str) -> str | None:
    return translations(language).gettext("the default branch") if ref == "HEAD" else ref


def _or_unnamed(name: str, language: str) -> str:
    """A Connection that was given no name goes by its id elsewhere."""
    if not re.fullmatch(r"conn_[0-9a-f]{24}", name or ""):
        return name
    return translations(language).gettext("(unnamed, %(end)s)") % {"end": name[-6:]}


@cache
def environment(language: str) -> jinja2.Environment:
    shared = jinja2.FileSystemLoader(assets.TEMPLATES)
    dashboard = jinja2.FileSystemLoader(assets.DASHBOARD_TEMPLATES)
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PrefixLoader({"dashboard": dashboard}), shared]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.i18n"],
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.install_gettext_translations(translations(language), newstyle=True)  # type: ignore[attr-defined]
    made.policies["ext.i18n.trimmed"] = True
    made.globals |= {"static": _static_url, "language": language, "languages": LANGUAGES}
    writers = (diff_text.shown, diff_text.inline, diff_text.visible, diff_text.fields)
    made.globals |= {writer.__name__: writer for writer in (*writers, diff_text.entered)}
    made.filters["relative"] = partial(_relative, language=language)
    made.filters["ref_name"] = partial(_ref_name, language=language)
    made.filters["worded"] = lambda message: translate(_rendered_for.get(), str(message or ""))
    made.filters["or_unnamed"] = partial(_or_unnamed, language=language)
    made.filters["twice"] = lambda value: (value, value)  # an option that is its own label
    made.filters["pretty"] = codec.pretty
    made.tests["web_url"] = lambda value: plain_url(value, "http", "https") is not None
    return made


def _source(url: str) -> str:
    """The URL's origin. A policy cannot name an IPv6 host or an app's own scheme more closely."""
    parts = urlsplit(url)
    plain = parts.scheme in ("http", "https") and re.fullmatch(
        r"[\w.-]+(:\d+)?", parts.netloc, re.A
    )
    return f"{parts.scheme}://{parts.netloc}" if plain else f"{parts.scheme}:"


def current_path(request: Request) -> str:
    path, query = request.scope["raw_path"], request.scope["query_string"]
    return str((path + b"?" + query if query else path).decode("latin-1"))


def render(
    request: Request,
    template: str,
    /,
    *,
    status: int = 200,
    form_action: Sequence[str] = (),
    **context: Any,
) -> Response:
    """`form_action` names URLs elsewhere that the answer to this page's forms may redirect to."""
    visit = getattr(request.state, "visit", None)
    page = environment(language_of(request)).get_template(template)
    _rendered_for.set(request)
    html = page.render(
        account=visit and visit.account,
        here=current_path(request) if request.method == "GET" else "/",
        **context,
    )
    policy = " ".join([_POLICY, *map(_source, form_action)])
    return HTMLResponse(
        once.mark_forms(html), status, _HEADERS | {"Content-Security-Policy": policy}
    )


def _names(request: Request, ids: list[str]) -> dict[str, str]:
    visit = getattr(request.state, "visit", None)
    return visit.read(names.of, ids) if visit and visit.account else {}


def translate(request: Request, message: str) -> str:
    """Any message that is not a template's own. What no catalog has stays in English."""
    said = wording.for_a_page(message, partial(_names, request))
    return refusals.translated(said, translations(language_of(request)).gettext)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, _HEADERS)


def local_path(text: str | None) -> str:
    """Browsers read `//x` and `/\\x` as other sites, and drop tabs and line ends first."""
    return text if text and re.fullmatch(r"/(?!/)[!-\[\]-~]{0,4000}", text) else "/"
