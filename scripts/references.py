"""Writes the parts of the manual that come from the code. With `check`, fails if one is stale."""

import inspect
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel, ByteSize

from takosumi.base.settings import Settings
from takosumi.cli.main import app
from takosumi.schemas import codec
from takosumi.schemas.workspace_file import WorkspaceFile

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


schema, text = (
    DOCS / "workspace.schema.json",
    codec.pretty(WorkspaceFile.model_json_schema()) + "\n",
)
if sys.argv[1:] != ["check"]:
    schema.write_text(text, "utf-8")
elif schema.read_text("utf-8") != text:
    sys.exit(f"docs/{schema.name} is stale. Run: .venv/bin/python scripts/references.py")

for page, parts in ((DOCS / "settings.md", settings()), (DOCS / "commands.md", commands())):
    old = page.read_text("utf-8")
    new = old.partition(MARK)[0] + MARK + "".join(f"\n{part}\n" for part in parts)
    if sys.argv[1:] != ["check"]:
        page.write_text(new, "utf-8")
    elif new != old:
        sys.exit(f"docs/{page.name} is stale. Run: .venv/bin/python scripts/references.py")
