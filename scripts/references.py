"""Writes the parts of the manual that come from the code. With `check`, fails if one is stale."""

import dataclasses
import inspect
import re
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, ByteSize

from takosumi import client
from takosumi.base.settings import Settings
from takosumi.cli.main import app
from takosumi.schemas import codec
from takosumi.schemas.workspace_file import WorkspaceFile
from takosumi.web.app import create_app

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- scripts/references.py writes all that follows. -->\n"
SHARED = ("in_workspace", "as_json")


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def spelled(value):
    match value:
        case bool():
            return f"`{str(value).lower()}`"
        case ByteSize():
            return f"`{value.human_readable().replace('.0', '')}`"
        case list() | dict():
            return ", ".join(map(spelled, value))
    return "" if value is None else f"`{value}`"


def choices(annotation):
    """As a sentence to go before the meaning."""
    for kind in (annotation, *get_args(annotation)):
        if get_origin(kind) is Literal:
            many = get_origin(annotation) is list
            return f"{'Any' if many else 'One'} of {spelled(list(get_args(kind)))}. "
    return ""


def section_of(field):
    kinds = (field.annotation, *get_args(field.annotation))
    return next((k for k in kinds if inspect.isclass(k) and issubclass(k, BaseModel)), None)


def setting_row(name, field):
    assert field.description, f"The setting {name} needs a docstring."
    meaning, _, default = " ".join(field.description.split()).partition(" Default: ")
    if field.is_required():
        default = "Required"
    elif not default:
        default = spelled(field.default)
    return [f"`{name}`", default.removesuffix("."), choices(field.annotation) + meaning]


def settings(model=Settings):
    fields = model.model_fields.items()
    rows = [setting_row(name, field) for name, field in fields if not section_of(field)]
    yield table(["Setting", "Default", "Meaning"], rows)
    for name, field in fields:
        if section := section_of(field):
            form = {dict: "[{}.NAME]", list: "[[{}]]"}.get(get_origin(field.annotation), "[{}]")
            yield from (f"## `{form.format(name)}`", field.description, *settings(section))


def is_option(parameter):
    return parameter.param_type_name == "option"


def placeholder(parameter):
    name = (parameter.metavar or parameter.name.upper()).removesuffix("...")
    if is_option(parameter):
        return name
    name = name if parameter.required or name.startswith("[") else f"[{name}]"
    return name + ("..." if parameter.nargs == -1 else "")


def parameter_row(command, parameter):
    assert parameter.help, f"{parameter.name} of `{command}` needs help."
    name, notes = placeholder(parameter), ""
    if is_option(parameter):
        flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
        name = flags if parameter.is_flag else f"{flags} {name}"
        notes = " Required." * parameter.required + " Can be repeated." * parameter.multiple
        if parameter.default and parameter.is_flag:
            notes += f" Default: `{parameter.opts[0]}`."
        elif parameter.default:
            notes += f" Default: {spelled(parameter.default)}."
    return [f"`{name}`", choices(parameter.type_descriptor.annotation) + parameter.help + notes]


def command_page(name, command, level):
    yield f"{'#' * level} `{name}`"
    yield command.help
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from command_page(f"{name} {word}", inner, level + 1)
        return
    arguments = [placeholder(p) for p in command.params if not is_option(p)]
    shared = [p for p in command.params if p.name in SHARED]
    flags = [f"[{p.opts[-1]}{'' if p.is_flag else f' {p.metavar}'}]" for p in shared]
    own = [p for p in command.params if p not in shared]
    options = ["[OPTIONS]"] * any(map(is_option, own))
    yield f"```text\n{' '.join(['takosumi', name, *arguments, *options, *flags])}\n```"
    if own:
        yield table(["Argument or option", "Meaning"], [parameter_row(name, p) for p in own])


def commands():
    panels = {}
    for name, command in typer.main.get_command(app).commands.items():
        panels.setdefault(command.rich_help_panel, {})[name] = command
    links = [", ".join(f"[`{name}`](#{name})" for name in group) for group in panels.values()]
    yield table(["To", "Commands"], zip(panels, links, strict=True))
    for panel, group in panels.items():
        yield f"## {panel}"
        for name, command in group.items():
            yield from command_page(name, command, 3)


def route_meanings():
    """By method and path, with `{}` for each id."""
    return {
        (method, re.sub(r"{\w+}", "{}", route.path.removeprefix("/api/v1"))): route.description
        for route in iter_route_contexts(create_app(None).routes)
        for method in route.methods or []
        if route.path.startswith("/api/v1/")
    }


def meaning_of(function, routes):
    """Its docstring, or else what the API says of the one route that it calls."""
    if function.__doc__:
        return inspect.getdoc(function)
    source = inspect.getsource(function)
    method = re.search(r'"(GET|POST|PUT|PATCH|DELETE)"', source)
    route = re.search(r'"(/[^"]*)"', source)
    found = route and routes.get((method[1] if method else "GET", route[1]))
    assert found, f"{function.__qualname__} needs a docstring."
    return found


def unqualified(text, models):
    """Without the modules of its types, which it adds to `models`."""
    for module, model in re.findall(r"(takosumi\.schemas[\w.]*)\.(\w+)", text):
        models.setdefault(module, set()).add(model)
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z])", "", text)


def fields_of(owner):
    if issubclass(owner, BaseModel):
        return [(name, f.annotation, f.description) for name, f in owner.model_fields.items()]
    is_record = dataclasses.is_dataclass(owner)
    return [(f.name, f.type, None) for f in dataclasses.fields(owner)] if is_record else []


def call_of(name, function, models):
    signature = inspect.signature(function, eval_str=True)
    given = [p for p in signature.parameters.values() if p.name != "self"]
    text = unqualified(str(signature.replace(parameters=given)), models)
    return name + (text.removesuffix(" -> None") if function.__name__ == "__init__" else text)


def members(owner, routes, models):
    rows = [
        [f"`{name}: {unqualified(inspect.formatannotation(kind), models)}`", meaning or ""]
        for name, kind, meaning in fields_of(owner)
    ]
    for name, value in vars(owner).items():
        if name.startswith("_"):
            continue
        if isinstance(value, property):
            rows.append([f"`{name}`", inspect.getdoc(value) or ""])
        elif inspect.isfunction(value):
            rows.append([f"`{call_of(name, value, models)}`", meaning_of(value, routes)])
    return rows


def class_page(exported, routes, models):
    if exported is client.Client:
        yield f"```text\n{call_of('Client', exported.__init__, models)}\n```"
    yield inspect.getdoc(exported)
    # A base class with a docstring is a section of the client, under that title.
    bases = exported.__mro__ if exported is client.Client else [exported]
    sections = {}
    for base in bases:
        title = None if base is exported else base.__doc__
        sections.setdefault(title, []).extend(members(base, routes, models))
    for title, rows in sections.items():
        if rows:
            yield from [f"### {title}"] if title else []
            yield table(["Member", "Meaning"], rows)


def python_client():
    routes, models = route_meanings(), {}
    for name in sorted(client.__all__, key=lambda name: name != "Client"):
        exported = getattr(client, name)
        assert exported.__doc__, f"takosumi.client.{name} needs a docstring."
        yield f"## `{name}`"
        if inspect.isclass(exported):
            yield from class_page(exported, routes, models)
        else:
            yield from (
                f"```text\n{call_of(name, exported, models)}\n```",
                inspect.getdoc(exported),
            )
    yield "## Where the models are"
    rows = ([f"`{module}`", spelled(sorted(names))] for module, names in sorted(models.items()))
    yield table(["Module", "Models"], rows)


schema, text = (
    DOCS / "workspace.schema.json",
    codec.pretty(WorkspaceFile.model_json_schema()) + "\n",
)
if sys.argv[1:] != ["check"]:
    schema.write_text(text, "utf-8")
elif schema.read_text("utf-8") != text:
    sys.exit(f"docs/{schema.name} is stale. Run: .venv/bin/python scripts/references.py")

pages = {"settings.md": settings(), "commands.md": commands(), "client.md": python_client()}
for name, parts in pages.items():
    page = DOCS / name
    old = page.read_text("utf-8")
    new = old.partition(MARK)[0] + MARK + "".join(f"\n{part}\n" for part in parts)
    if sys.argv[1:] != ["check"]:
        page.write_text(new, "utf-8")
    elif new != old:
        sys.exit(f"docs/{page.name} is stale. Run: .venv/bin/python scripts/references.py")
