"""Someone without a screen who opens every link and sends every form, and notes what is wrong."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from fastapi.routing import iter_route_contexts
from starlette.routing import compile_path

from takosumi.web.app import create_app
from takosumi.web.pages.routing import PublicPage

ROUTES = [
    (method, route.path, compile_path(route.path)[0])
    for route in iter_route_contexts(create_app(None).routes)
    if isinstance(route.original_route, PublicPage)
    for method in route.methods
]
FAULTS = {
    "a bare id": re.compile(r"\b[a-z]+_[0-9a-f]{12,}"),
    "command-line advice": re.compile(r"\btakosumi [a-z]+|(?<![\w-])--[a-z]{2}|\s-var\b"),
    "a regular expression": re.compile(r"match pattern|\^\[|\]\*\$"),
}
_VOID = {"input", "meta", "link", "img", "br", "hr"}


def route_of(method, url):
    path = urlsplit(url).path
    return next(((m, name) for m, name, it in ROUTES if m == method and it.match(path)), None)


@dataclass
class Form:
    method: str
    action: str
    values: list = field(default_factory=list)  # what is sent if nothing is touched
    blanks: list = field(default_factory=list)  # the attributes of each empty field
    options: dict = field(default_factory=dict)
    buttons: list = field(default_factory=list)


class Page(HTMLParser):
    """Its text leaves out elements marked `data-verbatim`, which rightly hold ids or commands."""

    def __init__(self, url, html):
        super().__init__()
        self.url, self.links, self.forms, self.text = url, [], [], ""
        self._open, self._form, self._field, self._by_id = [], None, None, {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        it = {name: value or "" for name, value in attributes}
        if tag not in _VOID:
            self._open.append("data-verbatim" in it or tag in ("script", "textarea"))
        for name in ("href", "data-follow", "data-preview"):
            if name in it and tag != "link":
                self.links.append(urljoin(self.url, it[name]).partition("#")[0])
        if tag == "form":
            action = urljoin(self.url, it.get("action", "")).partition("#")[0]
            self.forms.append(form := Form(it.get("method", "get").upper(), action))
            self._form = self._by_id[it.get("id")] = form
            form.buttons += [{"formaction": it["data-save"]}] if "data-save" in it else []
        elif (form := self._by_id.get(it.get("form", ""), self._form)) and "disabled" not in it:
            self._control(form, tag, it)

    def _control(self, form, tag, it):
        kind, name = it.get("type", tag), it.get("name")
        if tag == "button" and it.get("type") != "button":
            form.buttons.append(it)
        elif tag == "option" and self._field:
            choices = form.options.setdefault(self._field["name"], [])
            choices.insert(0 if "selected" in it else len(choices), it.get("value", ""))
        elif tag in ("select", "textarea") and name:
            self._field = it
        elif tag == "input" and name and kind != "file":
            if kind in ("checkbox", "radio") and "checked" not in it:
                form.blanks.append(it)
            else:
                self._keep(form, it, it.get("value", "on" if kind == "checkbox" else ""))

    def _keep(self, form, it, value):
        form.values.append((it["name"], value))
        if not value and it.get("type") != "hidden":
            form.blanks.append(it)

    def handle_endtag(self, tag):
        self._open = self._open[:-1]
        if tag == "textarea" and self._field:
            self._keep(self._form, self._field, self._field.get("text", ""))
        elif tag == "select" and self._field:
            name = self._field["name"]
            self._form.values += [(name, it) for it in self._form.options.get(name, [])[:1]]
        self._field = None if tag in ("select", "textarea") else self._field
        self._form = None if tag == "form" else self._form

    def handle_startendtag(self, tag, attributes):
        """Only a drawing's shapes are written so."""

    def handle_data(self, data):
        if self._field:
            self._field["text"] = data
        if not any(self._open):
            self.text += f" {data.strip()}"


class Crawler:
    """`fill` gives the values for one way to send a form: as it stands, or filled in."""

    def __init__(self, visitor, fill, most):
        self.visitor, self.fill, self.most = visitor, fill, most
        visitor.headers["Connection"] = "close"  # a server error drops one that is kept
        self.reached, self.faults, self.forms = set(), {}, deque()
        self._links, self._seen, self._counts = deque(), set(), Counter()

    def _is_new(self, what, like, most):
        """A few of each kind are enough, and lists never end."""
        if what in self._seen or self._counts[like] >= most:
            return False
        self._seen.add(what)
        self._counts[like] += 1
        return True

    def _note_link(self, url):
        parts, route = urlsplit(url), route_of("GET", url)
        if route and url.startswith(str(self.visitor.base_url)):
            like = route, *sorted(name for name, value in parse_qsl(parts.query))
            if self._is_new(url, like, self.most(*route, parts.query)):
                self._links.append(url)

    def _note_form(self, form):
        if form.method == "GET":
            others = [{name: it} for name, options in form.options.items() for it in options[1:]]
            for choice in ({}, *others):
                query = urlencode(dict(form.values) | choice)
                self._note_link(f"{form.action.partition('?')[0]}?{query}")
            return
        for button in form.buttons:
            action = urljoin(form.action, button.get("formaction", ""))
            pressed = [(button["name"], button.get("value", ""))] if "name" in button else []
            route = route_of("POST", action)
            like = route, *pressed
            if route and self._is_new((action, like), like, self.most(*route, "")):
                self.forms.append((action, form, pressed))

    def _read(self, answer):
        method, url = answer.request.method, str(answer.url)
        self.reached.add(route := route_of(method, url))
        if answer.status_code >= 500:
            self.faults[route, "a server error"] = url
        if answer.is_redirect:
            return self._note_link(urljoin(url, answer.headers["location"]).partition("#")[0])
        if "html" not in answer.headers.get("content-type", ""):
            return None
        page = Page(url, answer.text)
        for fault, pattern in FAULTS.items():
            if found := pattern.search(page.text):
                self.faults[route, fault] = page.text[max(found.start() - 60, 0) : found.end() + 40]
        for link in page.links:
            self._note_link(link)
        for form in page.forms:
            self._note_form(form)
        return None

    def browse(self, *paths):
        for path in paths:
            self._note_link(str(self.visitor.base_url.join(path)))
        while self._links:
            self._read(self.visitor.get(self._links.popleft()))

    def send(self, action, form, pressed):
        """First as it stands. If that is refused, filled in."""
        for is_filled in (False, True):
            if (values := self.fill(action, form, is_filled)) is None:
                return
            answer = self.visitor.post(
                action,
                content=urlencode([*values, *pressed]),
                headers={"Content-Type": "application/x-www-form-urlencoded"},
            )
            self._read(answer)
            self.browse()
            if answer.status_code < 400 or not form.blanks:
                return
