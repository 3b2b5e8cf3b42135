"""The ASGI application."""

import threading
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from starlette.types import ASGIApp

from takosumi.schemas import codec
from takosumi.web import dashboard, discovery, errors, hooks, manifest, mcp, metrics, oauth, pages
from takosumi.web.api import ROUTERS
from takosumi.web.readiness import Readiness
from takosumi.web.request_log import RequestLog
from takosumi.web.routing import PREFIX
from takosumi.workflows.services import Services


class _App(FastAPI):
    _describing = threading.Lock()
    _document: dict[str, Any] | None = None

    def build_middleware_stack(self) -> ASGIApp:
        """`add_middleware` would put it inside the handler that answers 500."""
        s, meter = self.state.services, self.state.metrics
        logs_reads = s is not None and s.settings.log_level == "debug"
        inner = super().build_middleware_stack()
        return RequestLog(inner, meter and meter.count_request, logs_reads=logs_reads)

    def openapi(self) -> dict[str, Any]:
        """Making it takes seconds, so it is made once, and never on the event loop."""
        with self._describing:
            self._document = self._document or self._describe()
            return self._document

    def _describe(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        opened: set[str] = set()
        for path, operations in document["paths"].items():
            for operation in operations.values():
                if path.startswith(PREFIX) and "discovery" not in operation["tags"]:
                    operation["security"] = [{"bearer": []}]
                _allow_new_keys(operation["responses"], document["components"]["schemas"], opened)
        return document


def _allow_new_keys(part: Any, schemas: dict[str, Any], opened: set[str]) -> None:
    """A later release may add to any answer, also to a model that is closed in a request."""
    if isinstance(part, dict):
        if part.get("additionalProperties") is False:
            del part["additionalProperties"]
        if part.get("propertyNames", {}).keys() & {"enum", "const"}:
            del part["propertyNames"]
        if (name := part.get("$ref", "").rpartition("/")[2]) and name not in opened:
            opened.add(name)
            _allow_new_keys(schemas[name], schemas, opened)
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        _allow_new_keys(inner, schemas, opened)


def create_app(services: Services | None) -> FastAPI:
    """Without services it can only describe itself."""
    app = _App(
        title="Takosumi",
        version=version("takosumi"),
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = services
    app.state.readiness = services and Readiness(services)
    app.state.metrics = services and metrics.install(app, services)
    errors.install(app)
    encoded = cache(lambda: codec.dumps(app.openapi()))

    @app.get("/openapi.json", include_in_schema=False)
    def describe() -> Response:
        return Response(encoded(), media_type="application/json")

    for router in (discovery.routes, hooks.routes, *ROUTERS):
        app.include_router(router)
    for door in (oauth, pages, manifest, mcp):
        door.install(app)
    dashboard.mount(app)
    return app
