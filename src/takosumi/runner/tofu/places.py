"""One spelling for where a backend keeps a state, such as s3://BUCKET/KEY."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

# The settings that say which state is meant. All others are about getting at it.
NAMING = [
    *("bucket", "key", "workspace_key_prefix", "prefix", "storage_account_name", "container_name"),
    *("address", "path", "workspace_dir", "conn_str", "schema_name", "table_name"),
    *("hostname", "organization", "workspaces"),
]
# A login within an address. OpenTofu reads this pattern too, and keeps the first group.
LOGIN = (
    r"(://)[^?]*@|(?i:[\w-]*(?:password|token|secret|sig|signature)\s*=\s*(?:'[^']*'|[^\s&]*)&?)"
)
_DEFAULT = "default"
SHARED_BACKENDS = {"s3", "gcs", "azurerm", "http", "pg", "remote"}


def naming(config: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: config[name] for name in NAMING if config.get(name) is not None}
    return {k: re.sub(LOGIN, r"\1", v) if isinstance(v, str) else v for k, v in given.items()}


def backend_of(place: str) -> str:
    return place.partition("://")[0].replace("https", "http")


def _database(text: str) -> str:
    """Empty if it comes from the environment."""
    if url := re.match(r"\w+://([^/?]*?)(?::(\d+))?(?:/([^?]*))?(?:\?|$)", text):
        host, port, name = url.groups()
    else:
        pairs = dict(re.findall(r"(\w+)\s*=\s*'?([^\s']*)", text))
        host, port, name = pairs.get("host"), pairs.get("port"), pairs.get("dbname")
    return f"{(host or '').lower()}:{port or 5432}/{name or ''}" if text else "-"


def _remote(config: dict[str, Any], workspace: str) -> str:
    chosen = (
        config["workspaces"][0] if isinstance(config["workspaces"], list) else config["workspaces"]
    )
    name = chosen.get("name") or f"{chosen.get('prefix') or ''}{workspace}"
    return f"{config.get('hostname') or 'app.terraform.io'}/{config['organization']}/{name}".lower()


def _within(backend: str, config: dict[str, Any], workspace: str, module: str) -> str | None:
    is_default = workspace == _DEFAULT
    match backend:
        case "s3":
            below = [] if is_default else [config.get("workspace_key_prefix", "env:"), workspace]
            return posixpath.join(config["bucket"], *below, config["key"].lstrip("/"))
        case "gcs":
            return posixpath.join(
                config["bucket"], config.get("prefix", "").strip("/"), f"{workspace}.tfstate"
            )
        case "azurerm":
            key = config["key"] + ("" if is_default else f"env:{workspace}")
            return f"{config['storage_account_name']}/{config['container_name']}/{key}"
        case "local":
            own = config.get("path") or "terraform.tfstate"
            folder = config.get("workspace_dir") or "terraform.tfstate.d"
            name = own if is_default else f"{folder}/{workspace}/terraform.tfstate"
            return posixpath.normpath(posixpath.join(module, name))
        case "pg":
            schema = config.get("schema_name") or "terraform_remote_state"
            table = config.get("table_name") or "states"
            return f"{_database(config.get('conn_str', ''))}/{schema}.{table}/{workspace}"
        case "remote":
            return _remote(config, workspace)
    return None


def place(
    backend: str, config: Mapping[str, Any], workspace: str | None, module: str
) -> str | None:
    """None if the settings do not say. `module` is the root module, as REPOSITORY/FOLDER."""
    backend, given = {"cloud": "remote", "_local": "local"}.get(backend, backend), naming(config)
    try:
        if backend == "http":
            return str(given["address"].rstrip("/?&")) if "://" in given["address"] else None
        found = _within(backend, given, workspace or _DEFAULT, module)
    except (LookupError, TypeError, AttributeError):
        return None
    return found and f"{backend}://{found}"
