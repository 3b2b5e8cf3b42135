"""The API reference, from the OpenAPI document. Like the document, it is open to anyone."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

from fastapi import Response

from takosumi.base.errors import NotFound
from takosumi.web.dashboard.schema_tree import Schema, Shape, example, shape_of
from takosumi.web.pages.rendering import render
from takosumi.web.pages.routing import PublicPage, Visit, router

routes = router(PublicPage)


@dataclass(frozen=True)
class Operation:
    id: str
    group: str
    method: str
    path: str
    spec: dict[str, Any]

    @property
    def title(self) -> str:
        return str(self.spec["summary"]).capitalize()

    @property
    def words(self) -> str:
        """What a search looks through."""
        about = self.spec.get("description", "")
        return f"{self.method} {self.path} {self.title} {self.group} {about}".lower()


def _operations(document: dict[str, Any]) -> list[Operation]:
    return [
        Operation(spec["operationId"], spec["tags"][0], method.upper(), path, spec)
        for path, methods in document["paths"].items()
        for method, spec in methods.items()
    ]


def _body(part: dict[str, Any], models: dict[str, Schema]) -> tuple[str, Shape] | None:
    for media_type, content in part.get("content", {}).items():
        return media_type, shape_of(content.get("schema", {}), models)
    return None


def _curl(url: str, operation: Operation, body: tuple[str, Shape] | None) -> str:
    parameters = operation.spec.get("parameters", [])
    needed = [p["name"] for p in parameters if p["in"] == "query" and p["required"]]
    query = "?" + "&".join(f"{name}={{{name}}}" for name in needed) if needed else ""
    lines = [f"curl -X {operation.method} {shlex.quote(url + operation.path + query)}"]
    if "security" in operation.spec:
        lines.append('-H "Authorization: Bearer $TAKOSUMI_DEPLOY_CONTROL_TOKEN"')
    if any(parameter["name"] == "Idempotency-Key" for parameter in parameters):
        lines.append('-H "Idempotency-Key: $(uuidgen)"')
    if body:
        text = json.dumps(example(body[1]), ensure_ascii=False)
        data = f"-d {shlex.quote(text)}" if body[1].fields else "--data-binary @FILE"
        lines += [f"-H 'Content-Type: {body[0]}'", data]
    return " \\\n  ".join(lines)


@routes.get("/reference")
def reference_page(visit: Visit, q: str = "") -> Response:
    operations = _operations(visit.request.app.openapi())
    found = {op.id for op in operations if all(word in op.words for word in q.lower().split())}
    template = "dashboard/reference/index.html"
    return render(visit.request, template, operations=operations, found=found, q=q)


@routes.get("/reference/{id}")
def operation_page(visit: Visit, id: str) -> Response:
    document = visit.request.app.openapi()
    operations, models = _operations(document), document["components"]["schemas"]
    operation = next((one for one in operations if one.id == id), None)
    if operation is None:
        raise NotFound("There is no page at this address.")
    spec = operation.spec
    body = _body(spec.get("requestBody", {}), models)
    parameters: dict[str, list[Shape]] = {}
    for item in spec.get("parameters", ()):
        shape = shape_of(item["schema"], models, item["name"], item["required"])
        parameters.setdefault(item["in"], []).append(shape)
    return render(
        visit.request,
        "dashboard/reference/operation.html",
        operations=operations,
        operation=operation,
        parameters=parameters,
        body=body,
        responses={code: _body(part, models) for code, part in spec["responses"].items()},
        curl=_curl(visit.s.public_url, operation, body),
    )
