"""What a program can call, as JSON Schemas: what each entry point takes, and gives."""

import inspect
import types
import typing
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel

from takosumi import client
from takosumi.base.settings import Settings
from takosumi.cli.main import app
from takosumi.cli.terminal import Exit
from takosumi.schemas import profiles
from takosumi.web.app import create_app

# Addresses that OpenAPI does not describe, and that programs or links elsewhere still hold.
OTHER_ROUTES = ("/oauth/", "/.well-known/", "/mcp/", "/metrics", "/install")
PLAIN = (str, int, bool)


def shape(annotation, models):
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return shape(inner[0], models)
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [shape(item, models) for item in inner]}
    if origin is Literal:
        return {"type": type(inner[0]).__name__, "enum": list(inner)}
    if origin:
        return {"type": origin.__name__, "items": shape(inner[-1], models)}
    if annotation is Any:
        return {}
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        name = f"{annotation.__module__}.{annotation.__name__}"
        if name not in models:
            fields = annotation.model_fields
            models[name] = {
                "type": name,
                "required": [n for n in fields if fields[n].is_required()],
            }
            models[name]["properties"] = {n: shape(fields[n].annotation, models) for n in fields}
        return {"$ref": f"#/$defs/{name}"}
    return {"type": getattr(annotation, "__name__", str(annotation))}


def signature(function, models):
    hints, takes = typing.get_type_hints(function), {"properties": {}, "required": []}
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(given, 1):
        described = takes["properties"][parameter.name] = shape(hints[parameter.name], models)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            takes["properties"][f"argument {place}"] = {"const": parameter.name}
        if parameter.default is parameter.empty:
            takes["required"].append(parameter.name)
        elif isinstance(parameter.default, PLAIN):
            described["default"] = parameter.default
    return {"takes": takes, "gives": shape(hints["return"], models)}


def python():
    functions = {"takosumi.schemas.profiles.file_url": profiles.file_url}
    for name in client.__all__:
        for member, value in inspect.getmembers(getattr(client, name)):
            value = getattr(value, "fget", value)
            is_own = inspect.isfunction(value) and value.__module__.startswith("takosumi.")
            if is_own and (member == "__init__" or member[0] != "_"):
                functions[f"takosumi.client.{name}.{member}"] = value
    models = {}
    entries = {name: signature(function, models) for name, function in functions.items()}
    entries |= {f"takosumi.client.{name}": {} for name in client.__all__}
    for name, value in vars(profiles).items():
        if isinstance(value, profiles.Profile):
            entries[f"takosumi.schemas.profiles.{name}"] = {}
    return {"entries": entries, "$defs": models}


def commands(name, command):
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", inner)
    takes, place = {"properties": {}, "required": []}, 0
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            names = [f"argument {(place := place + 1)}"]
        described = shape(parameter.type_descriptor.annotation, {})
        described["minimum"], described["maximum"] = parameter.min, parameter.max
        if isinstance(parameter.default, PLAIN):
            described["default"] = parameter.default
        described = {key: value for key, value in described.items() if value is not None}
        names += [f"${parameter.envvar}"] if parameter.envvar else []
        takes["properties"] |= dict.fromkeys(names, described)
        takes["required"] += names[: parameter.required]
    yield name, {"takes": takes}


def command_line():
    entries = dict(commands("takosumi", typer.main.get_command(app)))
    return {"entries": entries | {f"exit code {code}, {code.name}": {} for code in Exit}}


def settings():
    schema = Settings.model_json_schema()
    return {"$defs": schema.pop("$defs"), "entries": {"settings": {"takes": schema}}}


def current():
    """By the name of its file in a release's folder."""
    server = create_app(None)
    others = {
        f"{method} {route.path}": {}
        for route in iter_route_contexts(server.routes)
        for method in route.methods or ["ANY"]
        if route.path.startswith(OTHER_ROUTES)
    }
    return {
        "openapi": server.openapi(),
        "routes": {"entries": others},
        "cli": command_line(),
        "client": python(),
        "settings": settings(),
    }
