"""A JSON Schema of the OpenAPI document, as the tree of fields that the reference shows."""

import json
from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, Any]
_LIMITS = ("default", "minimum", "maximum", "maxLength", "maxItems", "maxProperties", "pattern")


@dataclass
class Shape:
    type: str
    name: str = ""
    required: bool = False
    description: str = ""
    values: list[str] = field(default_factory=list)
    limits: dict[str, str] = field(default_factory=dict)
    fields: list["Shape"] = field(default_factory=list)


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value)


def _either(options: list[Shape]) -> Shape:
    if len(options) == 1:
        return options[0]
    either = Shape(" | ".join(dict.fromkeys(option.type for option in options)))
    either.fields = [option for option in options if option.fields]
    if all(option.values for option in options):
        either.values = [value for option in options for value in option.values]
    return either


def _bare(schema: Schema, models: dict[str, Schema]) -> Shape:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        inner = {key: model for key, model in models.items() if key != name}  # it may hold itself
        found = shape_of(models.get(name, {}), inner)
        found.type = name
        return found
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _either([shape_of(one, models) for one in options if one.get("type") != "null"])
    if "items" in schema:
        item = shape_of(schema["items"], models)
        named = f"({item.type})" if "|" in item.type else item.type
        return Shape(f"{named}[]", values=item.values, fields=item.fields)
    patterned = next(iter(schema.get("patternProperties", {}).values()), None)
    if isinstance(entry := patterned or schema.get("additionalProperties"), dict):
        item = shape_of(entry, models)
        return Shape(f"map<{item.type}>", values=item.values, fields=item.fields)
    found = Shape(schema.get("format") or schema.get("type", "any"))
    found.values = list(
        map(_text, [schema["const"]] if "const" in schema else schema.get("enum", ()))
    )
    for name, inner in schema.get("properties", {}).items():
        found.fields.append(shape_of(inner, models, name, name in schema.get("required", ())))
    return found


def shape_of(
    schema: Schema, models: dict[str, Schema], name: str = "", required: bool = False
) -> Shape:
    found = _bare(schema, models)
    found.name, found.required = name, required
    found.description = schema.get("description", found.description)
    for key in _LIMITS:
        if (limit := schema.get(key)) is not None:
            found.limits[key] = _text(int(limit) if isinstance(limit, float) else limit)
    return found


def example(shape: Shape) -> Any:
    """The least that a request must hold."""
    if shape.fields:
        value: Any = {item.name: example(item) for item in shape.fields if item.required}
    elif shape.values:
        value = shape.values[0]
    else:
        value = {"integer": 0, "number": 0, "boolean": False, "object": {}}.get(shape.type, "…")
    if shape.type.startswith("map<"):
        return {"…": value}
    return [value] if shape.type.endswith("[]") else value
