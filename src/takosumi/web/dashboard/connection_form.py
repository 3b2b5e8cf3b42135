"""The form that makes a Connection. Its fields are in templates/dashboard/connection_form.html."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from takosumi.base.errors import Invalid, NotFound
from takosumi.base.ids import now
from takosumi.ledger import connections
from takosumi.ledger.connections.catalog import GENERIC
from takosumi.ledger.connections.pre_run import PreRun
from takosumi.ledger.connections.rules import GIT_VALUES
from takosumi.schemas.connections import (
    Connection,
    ConnectionCreate,
    ConnectionFile,
    ConnectionRotation,
    ConnectionTest,
)
from takosumi.schemas.env_file import read_env
from takosumi.schemas.modules import provider_source
from takosumi.web.pages.rendering import translate
from takosumi.web.pages.routing import Visit
from takosumi.workflows.connections.verify import verify

_LONG = re.compile(r"CREDENTIALS|PRIVATE_KEY|CERT|_DATA$")
_PLAIN = re.compile(r"(REGION|REGION_NAME|ZONE|PROJECT|ARN)$")
_GIT_SETTINGS = ("repositoryUrl", "username", "knownHostsEntry")


@dataclass(frozen=True)
class Kind:
    """A recipe, or one of the two kinds of Git credential."""

    id: str
    name: str
    modes: dict[str, list[str]] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    providers: list[str] = field(default_factory=list)
    declared: bool = False
    pre_run: dict[str, PreRun] = field(default_factory=dict)
    issuer: str = ""

    @property
    def is_git(self) -> bool:
        return self.id in GIT_VALUES

    def for_plans(self, mode: str) -> dict[str, str]:
        return self.pre_run[mode].plan_values if mode in self.pre_run else {}

    def control(self, name: str) -> str:
        """Only what is "plain" is shown as it is typed, and again after a refusal."""
        if name in self.files or _LONG.search(name):
            return "long"
        return "plain" if _PLAIN.search(name) else "secret"


def kinds(visit: Visit) -> dict[str, Kind]:
    found = {
        r.id: Kind(
            r.id,
            r.display_name,
            r.auth_modes,
            r.optional,
            r.file_env,
            r.providers,
            r.declared_env,
            r.pre_run,
            visit.s.public_url,
        )
        for r in sorted(visit.s.recipes.values(), key=lambda r: (r.declared_env, r.display_name))
    }
    for id, name in zip(GIT_VALUES, ("Git over HTTPS", "Git over SSH"), strict=True):
        found[id] = Kind(id, name, {"git": [GIT_VALUES[id]]})
    return found


def kind_named(visit: Visit, id: str) -> Kind:
    if found := kinds(visit).get(id):
        return found
    raise NotFound("There is no such kind of Connection.")


def kind_for(visit: Visit, provider: str) -> Kind:
    """The provider's own recipe, or the one in which the user names the variables."""
    source, offered = provider_source(provider), kinds(visit)
    return next((kind for kind in offered.values() if source in kind.providers), offered[GENERIC])


def _declared(visit: Visit, text: str) -> dict[str, str]:
    try:
        return read_env(text)
    except ValueError:
        message = "Write each variable on its own line as NAME=value."
        raise Invalid(translate(visit.request, message)) from None


def _expiry(days: str) -> datetime | None:
    return now() + timedelta(days=int(days)) if re.fullmatch(r"[0-9]{1,4}", days) else None


def _whole(text: str) -> str:
    """OpenSSH refuses a key without its last line end."""
    return text + "\n" * text.endswith("-----")


def read_rotation(visit: Visit, connection: Connection) -> ConnectionRotation:
    """A field that is left empty keeps its value."""

    def typed(names: list[str] | None) -> dict[str, str]:
        texts = {n: visit.field(f"new.{n}").replace("\r\n", "\n").strip() for n in names or []}
        return {name: _whole(text) for name, text in texts.items() if text}

    files = typed(connection.file_env_names).items()
    return ConnectionRotation(
        values=typed(connection.env_names) | _declared(visit, visit.field("variables")),
        files=[
            ConnectionFile(path=name.lower(), content=text, env_name=name) for name, text in files
        ],
        remove=[str(name) for name in visit.form.getlist("remove")],
        expires_at=_expiry(visit.field("days")),
    )


def read(visit: Visit, workspace_id: str, prefix: str = "") -> ConnectionCreate:
    def typed(name: str) -> str:
        return visit.field(prefix + name).replace("\r\n", "\n").strip()

    kind = kind_named(visit, typed("kind"))
    mode = typed("mode") if typed("mode") in kind.modes else next(iter(kind.modes))
    values = {name: typed(f"optional.{name}") for name in kind.optional}
    values |= {name: typed(f"{mode}.{name}") for name in (*kind.modes[mode], *kind.for_plans(mode))}
    values |= _declared(visit, typed("variables")) if kind.declared else {}
    values = {name: _whole(text) for name, text in values.items() if text}
    body: dict[str, Any] = {
        "workspace_id": workspace_id,
        "display_name": typed("name") or kind.name,
    }
    body["files"] = [
        {"path": name.lower(), "content": values.pop(name), "env_name": name}
        for name in kind.files
        if name in values
    ]
    body["expires_at"] = _expiry(typed("days"))
    if kind.is_git:
        settings = {name: typed(name) for name in _GIT_SETTINGS if typed(name)}
        body |= {"kind": kind.id, "scope_hints": {"provider_settings": settings}}
    else:
        body["provider"] = typed("provider") or None
        body["credential_recipe"] = {"id": kind.id, "auth_mode": mode}
    return ConnectionCreate.model_validate(body | {"values": values})


def create(visit: Visit, workspace_id: str, prefix: str = "") -> tuple[Connection, ConnectionTest]:
    """It is tested at once, since only a verified Connection can be used."""
    request = read(visit, workspace_id, prefix)
    made = visit.write(connections.create_named, visit.s.vault, visit.s.recipes, request)
    return made, verify(visit.s, visit.caller, made.id)
