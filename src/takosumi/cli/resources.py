"""`takosumi resources`."""

from typing import Annotated

import typer

from takosumi.cli import terminal
from takosumi.cli.session import Session, command
from takosumi.diffs.text import visible
from takosumi.schemas.resources import DeployedResource, ResourceQuery, VersionInUse

app = typer.Typer()
_NAMED = 8


def _short(source: str | None) -> str:
    return (source or "").removeprefix("registry.opentofu.org/").removeprefix("terraform.io/")


def _list_versions(session: Session, found: list[VersionInUse], most: int | None) -> None:
    names = session.full_names(session.workspace.id)

    def users(item: VersionInUse) -> str:
        listed = sorted(names[id] for id in item.capsule_ids)
        return ", ".join(listed[:most]) + (
            f" and {len(listed) - most} more" if most and listed[most:] else ""
        )

    columns = {
        "USES": lambda it: _short(it.name),
        "VERSION": lambda it: it.version,
        "CAPSULES": users,
    }
    session.table(found, columns, "Nothing has been applied yet.")


@command(app, panel="Look")
def resources(
    session: Session,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="Parts of an address.")
    ] = None,
    kind: Annotated[str, typer.Option("--type", help="Such as aws_s3_bucket or 'aws_s3_*'.")] = "",
    provider: Annotated[str, typer.Option(help="Such as aws or hashicorp/aws.")] = "",
    module: Annotated[str, typer.Option(help="Such as vpc, with the modules inside it.")] = "",
    versions: Annotated[
        bool,
        typer.Option("--versions", help="List only the OpenTofu and provider versions in use."),
    ] = False,
) -> None:
    """Search the resources of every Capsule. `state history` tells who changed one."""
    id = session.workspace.id
    if versions:
        in_use = session.api.versions_in_use(id)
        chosen = [it for it in in_use if f"/{it.name}".endswith(f"/{provider}") or not provider]
        return _list_versions(session, chosen, None)
    query = ResourceQuery(q=" ".join(words or []), type=kind, provider=provider, module=module)

    def capsule_of(item: DeployedResource) -> str:
        return f"{item.capsule_name}@{item.environment}"

    found = sorted(session.api.resources(id, query), key=capsule_of)
    session.table(
        found,
        {
            "CAPSULE": capsule_of,
            "ADDRESS": lambda it: visible(it.address) + (" (tainted)" if it.tainted else ""),
            "PROVIDER": lambda it: _short(it.provider_source),
            "VERSION": lambda it: it.provider_version,
        },
        "No resource matches." if query != ResourceQuery() else "Nothing is deployed yet.",
    )
    if found and query == ResourceQuery() and not session.as_json:
        terminal.out.print()
        _list_versions(session, session.api.versions_in_use(id), _NAMED)
    return None
