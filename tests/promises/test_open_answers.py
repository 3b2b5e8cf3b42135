"""A release may add to any answer. A request still may not hold what the server does not know."""

import json
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, ValidationError

from takosumi.client import answers
from takosumi.schemas import codec
from takosumi.schemas.interfaces import InterfaceSpec
from takosumi.schemas.runs import RunPage, StreamEvent
from takosumi.web.app import create_app
from tests.promises.releases import RELEASES

SIMPLE = {"string": "text", "integer": 1, "number": 1, "boolean": True, "null": None}
OTHER_KEYS = "additionalProperties"


@pytest.fixture(scope="module")
def app():
    return create_app(None)


def models_in(annotation, found):
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        inner = get_args(annotation)
    elif annotation.__name__ in found:
        inner = ()
    else:
        found[annotation.__name__] = annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    for item in inner:
        models_in(item, found)
    return found


def reached(document, side):
    """The named schemas that any operation's `requestBody` or `responses` lead to."""
    schemas, found = document["components"]["schemas"], {}
    todo = [o.get(side) for methods in document["paths"].values() for o in methods.values()]
    while todo:
        if isinstance(part := todo.pop(), dict):
            if (name := part.get("$ref", "").rpartition("/")[2]) and name not in found:
                todo.append(found.setdefault(name, schemas[name]))
            todo += part.values()
        elif isinstance(part, list):
            todo += part
    return found


def answer_models(app):
    found = models_in(StreamEvent, {})
    for route in iter_route_contexts(app.routes):
        others = (each.get("model") for each in getattr(route, "responses", {}).values())
        for model in (getattr(route, "response_model", None), *others):
            models_in(model, found)
    return found


def examples(schema, named, new):
    """Together they hold every field and every member of a union. `new` says what to add."""
    if "$ref" in schema:
        return examples(named[schema["$ref"].rpartition("/")[2]], named, new)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        members = [member for member in members if member.get("type") != "null"]
        return [one for member in members for one in examples(member, named, new)]
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        other = "new" if isinstance(values[0], str) else False
        return [other if "values" in new else values[0]]
    if "items" in schema:
        return [examples(schema["items"], named, new)]
    if "properties" in schema:
        fields = {key: examples(inner, named, new) for key, inner in schema["properties"].items()}
        fields |= {"added": [{"deep": [1]}]} if "fields" in new else {}
        count = max(map(len, fields.values()))
        return [{key: each[n % len(each)] for key, each in fields.items()} for n in range(count)]
    if schema.get("type") == "object":
        (inner, *_) = *schema.get("patternProperties", {}).values(), schema.get(OTHER_KEYS)
        inner = inner if isinstance(inner, dict) else {}
        return [{f"key{n}": one for n, one in enumerate(examples(inner, named, new))}]
    if schema.get("format") == "date-time":
        return ["2030-01-02T03:04:05.678Z"]
    return [SIMPLE.get(schema.get("type"), "anything")]


@pytest.mark.slow
def test_no_schema_of_an_answer_forbids_a_key(app):
    document = app.openapi()
    inline = [o["responses"] for methods in document["paths"].values() for o in methods.values()]

    for name, schema in (reached(document, "responses") | {"inline": inline}).items():
        text = json.dumps(schema)
        assert 'Properties": false' not in text, name
        assert '"propertyNames": {"enum"' not in text and '"propertyNames": {"const"' not in text


@pytest.mark.parametrize("new", ["fields", "values", "fields and values"])
def test_the_client_reads_every_answer_and_loses_nothing(app, new):
    models, named = answer_models(app), reached(app.openapi(), "responses")
    assert named.keys() <= models.keys() and len(named) > 200

    for name, model in models.items():
        schema = named.get(name) or model.model_json_schema()
        for document in examples(schema, named, new):
            answer = answers.read(model, document)
            assert type(answer) is model
            if name not in ("PlanDiff", "PlanDiffEnvelope"):  # they count their changes anew
                assert codec.loads(codec.dumps(answer)) == document, name


def test_a_union_keeps_its_known_members_and_marks_a_new_one():
    inputs = {"a": {"source": "literal", "value": 1, "added": 2}, "b": {"source": "vault"}}
    spec = {"type": "t", "version": "1", "document": {}, "access": {"visibility": "public"}}

    known, new = answers.read(InterfaceSpec, spec | {"inputs": inputs}).inputs.values()

    assert (type(known).__name__, known.value, known.added) == ("LiteralInput", 1, 2)
    assert isinstance(new, answers.UnknownVariant) and new.source == "vault"


@pytest.mark.parametrize(("run", "place"), [({}, "id"), ({"id": 1}, "id"), ([], "")])
def test_a_missing_field_or_another_type_is_still_named(run, place):
    with pytest.raises(answers.Unreadable) as refusal:
        answers.read(RunPage, {"added": 1, "runs": [run]})
    assert refusal.value.place == f"runs.0.{place}".rstrip(".")


def test_every_part_of_a_request_that_a_release_closed_is_closed(app):
    models = {}
    for route in iter_route_contexts(app.routes):
        if body := getattr(route, "body_field", None):
            models_in(body.field_info.annotation, models)
    released = reached(json.loads((RELEASES[0] / "openapi.json").read_text("utf-8")), "requestBody")
    closed = {name for name, schema in released.items() if schema.get(OTHER_KEYS) is False}
    assert len(closed) > 50

    for name in closed:
        with pytest.raises(ValidationError) as refusal:
            models[name].model_validate({"added": 1})
        assert "extra_forbidden" in [e["type"] for e in refusal.value.errors()], name


def test_the_server_names_an_unknown_key_deep_in_a_model_that_it_also_answers_with(api):
    refusal = api.refused(400, "PATCH", api.home, {"policy": {"quota": {"added": 1}}})

    assert refusal.message == "policy.quota.added: is not a known field"
