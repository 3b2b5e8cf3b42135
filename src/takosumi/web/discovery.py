"""What anyone may ask: what this server is, what it can do, and whether it is up."""

from importlib.metadata import version

from fastapi import APIRouter, Request

from takosumi.ledger.accounts import passkeys
from takosumi.schemas.common import API_VERSION
from takosumi.schemas.discovery import Capabilities, Discovery, Health
from takosumi.web import throttle
from takosumi.web.routing import PREFIX, PublicRoute, services_of
from takosumi.workflows.interfaces.resolve import MCP_PATH
from takosumi.workflows.services import Services

routes = APIRouter(tags=["discovery"], route_class=PublicRoute)
_LIMITED = [throttle.limit("discovery", throttle.READS)]
_VERSION = version("takosumi")


def _features(s: Services) -> dict[str, bool]:
    return {
        "stacks": True,
        "opentofu_runner": s.sandbox_problem is None,
        "oidc": True,
        "workload_identity": True,
        "interfaces": True,
        "mcp": s.settings.mcp,
        "approval_rules": True,
        "policy_rules": True,
        "opentofu_versions": True,
        "plan_previews": True,
        "scheduled_drift_checks": True,
        "notifications": True,
        "pull_request_plans": s.sandbox_problem is None,
    }


@routes.get("/.well-known/takosumi", dependencies=_LIMITED)
async def discover(request: Request) -> Discovery:
    """Where this server's API and issuer are, for a client that knows only its address."""
    s = services_of(request)
    api = s.public_url + PREFIX
    return Discovery(
        product="takosumi",
        name="Takosumi",
        auth={"oidc": True, "password": False},
        apiBaseUrl=api,
        api_versions=[API_VERSION],
        features=_features(s),
        endpoints={
            "api": api,
            "capabilities": f"{api}/capabilities",
            "openapi": f"{s.public_url}/openapi.json",
            "oidc_issuer": s.public_url,
        }
        | ({"mcp": s.public_url + MCP_PATH} if s.settings.mcp else {}),
    )


@routes.get(f"{PREFIX}/capabilities", dependencies=_LIMITED)
async def capabilities(request: Request) -> Capabilities:
    """Which features this server offers."""
    s = services_of(request)
    sandbox = "bubblewrap" if s.base_sandbox.bubblewrap else "none"
    left_out = ("billing", "usage", "cost", "store", "form_hosting", "connection_oauth")
    return Capabilities(
        api_version=API_VERSION,
        version=_VERSION,
        resources={"Stack": True},
        adapters={"opentofu": s.sandbox_problem is None},
        compat={"framework": False},
        compatibility_profiles={},
        auth={
            "session": True,
            "personal_access_token": True,
            "oauth": True,
            "passkey": passkeys.supported_at(s.public_url),
            "password": False,
        },
        identity={
            "oidc_issuer": True,
            "external_oidc_login": bool(s.settings.upstream_providers),
            "workload_identity": True,
        },
        operator={
            "multi_tenant_workspaces": True,
            "workspace_members": True,
            "runner_pools": True,
            "operator_connections": False,
            "target_catalog": False,
            "db_backed_configuration": False,
            "cli_api_operations": True,
            "usage_showback": False,
            "audit_evidence": True,
        },
        features=_features(s) | dict.fromkeys((*left_out, "dashboard_json"), False),
        sandbox="unavailable" if s.sandbox_problem else sandbox,
        runner_profiles=sorted(s.settings.runner_profiles),
        extensions=["takosumi.interfaces.v1"],
    )


@routes.get("/livez")
async def livez() -> Health:
    """200 while the process answers at all."""
    return Health(status="ok")


@routes.get("/healthz", name="healthz")
@routes.get("/readyz")
async def readyz(request: Request) -> Health:
    """503 while the database or blob storage does not answer."""
    await request.app.state.readiness.require()
    return Health(status="ok")
