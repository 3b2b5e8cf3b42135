"""`takosumi interface`."""

from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import terminal
from takosumi.cli.configuration import read_document
from takosumi.cli.session import Session, command, pick
from takosumi.cli.terminal import Stop, out, print_table, text
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire

app = typer.Typer(help="Offer what was deployed, and decide who may call it.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="INTERFACE", help="Its name or id.")]
Who = Annotated[str, typer.Argument(help="A member's email address, or a Principal's id.")]


def _find(session: Session, name: str) -> wire.Interface:
    if name.startswith("if_"):
        return session.api.interface(name)
    everything = (item for home in session.workspaces for item in session.api.interfaces(home.id))
    found = [item for item in everything if item.metadata.name == name]
    return pick(
        "Interface",
        name,
        found,
        lambda item: item.metadata.id,
        "`takosumi interface list` lists them.",
    )


def _principal(session: Session, interface: wire.Interface, who: str) -> str:
    members = session.api.members(interface.metadata.workspace_id)
    found = [member.account_id for member in members if member.email == who.lower()]
    return (
        pick("member", who, found, str, "`takosumi member list` lists them.") if "@" in who else who
    )


def _problems(conditions: list[wire.Condition] | None) -> str:
    return " ".join(item.message or item.type for item in conditions or [] if item.status != "true")


@command(app, "list")
def list_interfaces(session: Session) -> None:
    """List Interfaces, and warn of blueprints that could not become one."""
    names = {
        id: it for home in session.workspaces for id, it in session.full_names(home.id).items()
    }
    names |= {home.id: home.handle for home in session.workspaces}
    session.table(
        (item for home in session.workspaces for item in session.api.interfaces(home.id)),
        {
            "NAME": lambda i: i.metadata.name,
            "TYPE": lambda i: f"{i.spec.type} {i.spec.version}",
            "PHASE": lambda i: i.status.phase,
            "OWNER": lambda i: names.get(i.metadata.owner_ref.id, i.metadata.owner_ref.id),
            "ID": lambda i: i.metadata.id,
        },
        "There are no Interfaces yet.",
    )
    for home in session.workspaces:
        for failure in session.api.materialization_failures(home.id):
            advice = f"Then: takosumi interface retry -w {home.handle}"
            terminal.say(
                f'Blueprint "{failure.blueprint_key}": {failure.message} {advice}', "yellow"
            )


@command(app)
def show(session: Session, name: Name) -> None:
    """Show an Interface's values and Bindings, and why any is not ready."""
    found = _find(session, name)
    bindings, status = list(session.api.bindings(found.metadata.id)), found.status
    if session.as_json:
        return terminal.print_json({"interface": found, "bindings": bindings})
    out.print(
        text(f"{found.metadata.name}: {status.phase}, revision {status.resolved_revision}", "bold")
    )
    values = [
        (key, codec.dumps(value).decode()) for key, value in (status.resolved_inputs or {}).items()
    ]
    print_table([], values, "It has no resolved inputs.")
    out.print(text(_problems(status.conditions), "yellow"))
    rows = (
        (
            b.holder.email if b.holder else b.spec.subject_ref.id,
            (b.holder.capsule_name or "") if b.holder else "",
            " ".join(b.spec.permissions),
            b.spec.delivery.type,
            b.status.phase,
            _problems(b.status.conditions),
        )
        for b in bindings
    )
    return print_table(
        ["WHO", "THROUGH", "PERMISSIONS", "DELIVERY", "PHASE", ""], rows, "Nobody may call it yet."
    )


@command(app)
def declare(
    session: Session,
    name: Annotated[str, typer.Argument(help="Unique for its owner.")],
    spec: Annotated[
        Path, typer.Argument(help="A JSON file: type, version, document, inputs, access.")
    ],
    capsule: Annotated[str | None, typer.Option(help="Its owner. Default: the Workspace.")] = None,
) -> None:
    """Declare an Interface, or replace the spec of the one with this name and owner."""
    wanted, owner = (
        read_document(spec, wire.InterfaceSpec),
        session.capsule(capsule) if capsule else None,
    )
    home = owner.workspace_id if owner else session.workspace.id
    ref = (
        wire.OwnerRef(kind="Capsule", id=owner.id)
        if owner
        else wire.OwnerRef(kind="Workspace", id=home)
    )
    old = [
        item for item in session.api.interfaces(home, owner_id=ref.id) if item.metadata.name == name
    ]
    if old:
        made = session.api.update_interface(old[0], wire.InterfacePatch(spec=wanted))
    else:
        made = session.api.create_interface(
            wire.InterfaceCreate(workspace_id=home, name=name, owner_ref=ref, spec=wanted)
        )
    session.show(
        made, f"{name} is {made.status.phase}. {_problems(made.status.conditions)}".strip()
    )


@command(app)
def retire(session: Session, name: Name) -> None:
    """Retire an Interface and revoke its Bindings."""
    session.show(session.api.retire_interface(_find(session, name)), f"{name} is retired.")


@command(app)
def bind(
    session: Session,
    name: Name,
    who: Who,
    permissions: Annotated[list[str], typer.Argument(help="Such as mcp.invoke.")],
    oauth2: Annotated[
        bool, typer.Option("--oauth2", help="Let static clients get tokens for them.")
    ] = False,
) -> None:
    """Let someone use an Interface. After a revocation, their apps may call it again too."""
    found = _find(session, name)
    request = wire.BindingCreate(
        subject_ref=wire.SubjectRef(kind="Principal", id=_principal(session, found, who)),
        permissions=permissions,
        delivery=wire.Delivery(type="oauth2" if oauth2 else "none"),
    )
    made = session.api.bind(found.metadata.id, request)
    session.show(
        made, f"The Binding is {made.status.phase}. {_problems(made.status.conditions)}".strip()
    )
    theirs = session.api.bindings(found.metadata.id, account_id=request.subject_ref.id)
    for last in {binding.spec.subject_ref.id: binding for binding in theirs}.values():
        lacking = " ".join(sorted(set(last.spec.permissions) - set(permissions)))
        if last.status.phase == "Revoked" and last.holder and lacking:
            terminal.say(f"{last.holder.capsule_name} stays revoked: it needs {lacking}.", "yellow")


@command(app)
def revoke(
    session: Session,
    name: Name,
    who: Who,
    through: Annotated[
        str | None, typer.Option(metavar="CAPSULE", help="Only their Binding through this app.")
    ] = None,
) -> None:
    """Shut someone out, through every app, now and later. Their tokens stop working at once."""
    api, found = session.api, _find(session, name)
    id, subject = found.metadata.id, _principal(session, found, who)
    members = {member.account_id for member in api.members(found.metadata.workspace_id)}
    if subject in members and not through:
        said = f"{who} cannot call {name} through any app until you bind them again."
        return session.show(api.revoke_person(id, subject), said)
    if through:
        app_id, theirs = session.capsule(through).id, api.bindings(id, account_id=subject)
        held = [b for b in theirs if b.holder and b.holder.capsule_id == app_id]
    else:
        held = [b for b in api.bindings(id) if b.spec.subject_ref.id == subject]
    ended = [api.revoke_binding(id, b.metadata.id) for b in held if b.status.phase != "Revoked"]
    if not ended:
        raise Stop(f"{who} has no such Binding. See `takosumi interface show {name}`.")
    return session.show(ended, f"Revoked {len(ended)} Binding{'' if len(ended) == 1 else 's'}.")


@command(app)
def prove(
    session: Session,
    name: Name,
    grant: Annotated[
        bool | None, typer.Option("--grant/--withdraw", help="As an operator: vouch for the host.")
    ] = None,
) -> None:
    """Look for the proof that the Interface's owner controls its host."""
    api, id = session.api, _find(session, name).metadata.id
    proof = api.check_host_proof(id) if grant is None else api.set_host_grant(id, granted=grant)
    session.show(proof, proof.detail)
    if not proof.proved and grant is None:
        raise Stop(proof.blocked or "The challenge was not found.", reported=True)


@command(app)
def retry(session: Session) -> None:
    """Try again to make Interfaces of the blueprints that failed."""
    home = session.workspace.id
    for failure in list(session.api.materialization_failures(home)):
        session.api.retry_materialization(home, failure.intent_id)
    left = list(session.api.materialization_failures(home))
    session.show(
        left,
        "\n".join(f"{f.blueprint_key}: {f.message}" for f in left) or "Nothing is left to retry.",
    )
    if left:
        raise Stop("Some still fail.", reported=True)
