"""`takosumi member`."""

from typing import Annotated

import typer

from takosumi.cli import terminal
from takosumi.cli.session import Session, command, pick
from takosumi.schemas.people import InvitationCreate
from takosumi.schemas.workspaces import (
    Member,
    MemberCreate,
    Role,
)

app = typer.Typer(help="Decide who belongs to a Workspace.", no_args_is_help=True)
Email = Annotated[str, typer.Argument(help="Their email address.")]
AsRole = Annotated[Role, typer.Option(help="Owners and admins deploy.")]


def _member(session: Session, name: str) -> Member:
    everyone = session.api.members(session.workspace.id)
    found = [member for member in everyone if name.lower() in (member.email, member.account_id)]
    return pick("member", name, found, str, "`takosumi member list` lists them.")


@command(app, "list")
def list_members(session: Session) -> None:
    """List the members and their roles."""
    session.table(
        session.api.members(session.workspace.id),
        {
            "EMAIL": lambda m: m.email,
            "ROLE": lambda m: ", ".join(m.roles),
            "STATUS": lambda m: terminal.status(m.status),
            "ACCOUNT": lambda m: m.account_id,
        },
        "There are no members.",
    )


@command(app, "add")
def add_member(session: Session, email: Email, role: AsRole = "member") -> None:
    """Add an account, or give a member another role."""
    member = session.api.add_member(session.workspace.id, MemberCreate(email=email, role=role))
    session.show(member, f"{member.email} is now {role} in {session.workspace.handle}.")


@command(app, "remove")
def remove_member(session: Session, email: Email) -> None:
    """Take away a member's access, at once."""
    member = session.api.remove_member(session.workspace.id, _member(session, email).account_id)
    gone = f"{member.email} no longer has access to {session.workspace.handle}"
    session.show(member, f"{gone}, and their tokens for it are revoked.")
    left = "Their account stays, with its sessions, its other tokens and company-wide apps."
    terminal.say(f"{left} An operator ends those: takosumi admin disable {member.email}", "dim")


@command(app)
def invite(session: Session, email: Email, role: AsRole = "member") -> None:
    """Print a link with which someone joins, also without an account. No mail is sent."""
    made = session.api.invite(session.workspace.id, InvitationCreate(email=email, role=role))
    session.show(made, made.url)
    until = f"{made.invitation.expires_at:%Y-%m-%d %H:%M} UTC"
    terminal.say(f"Give this link to {made.invitation.email} alone. It works once, until {until}.")


@command(app)
def invitations(session: Session) -> None:
    """List the invitations that can still be accepted."""
    session.table(
        session.api.invitations(session.workspace.id),
        {
            "EMAIL": lambda i: i.email,
            "ROLE": lambda i: i.role,
            "MADE": lambda i: terminal.ago(i.created_at),
            "ID": lambda i: i.id,
        },
        "There are no open invitations.",
    )


@command(app)
def uninvite(session: Session, email: Email) -> None:
    """Make an invitation's link stop working."""
    everyone = session.api.invitations(session.workspace.id)
    found = [i for i in everyone if email.lower() in (i.email, i.id)]
    invitation = pick("invitation", email, found, str, "`takosumi member invitations` lists them.")
    session.api.revoke_invitation(session.workspace.id, invitation.id)
    session.show(invitation, f"The invitation of {invitation.email} is revoked.")
