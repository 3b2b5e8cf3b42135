"""`takosumi share`."""

from typing import Annotated

import typer

from takosumi.cli import terminal
from takosumi.cli.session import CapsuleName, Session, command
from takosumi.schemas.dependencies import (
    OutputShareCreate,
    SensitivePolicy,
    SharedOutput,
)

app = typer.Typer(help="Offer Outputs to another Workspace.", no_args_is_help=True)
ShareId = Annotated[str, typer.Argument(metavar="SHARE", help="Its id, from `share list`.")]


@command(app)
def create(
    session: Session,
    capsule: CapsuleName,
    outputs: Annotated[
        list[str],
        typer.Argument(metavar="OUTPUT[=ALIAS]...", help="The receiver sees each under its alias."),
    ],
    to: Annotated[str, typer.Option(metavar="WORKSPACE", help="Its id, or a handle of yours.")],
    sensitive: Annotated[bool, typer.Option("--sensitive", help="Sensitive ones too.")] = False,
) -> None:
    """Offer a Capsule's Outputs. The other Workspace must approve."""
    producer = session.capsule(capsule)
    request = OutputShareCreate(
        from_workspace_id=producer.workspace_id,
        to_workspace_id=to
        if to.startswith("ws_")
        else Session(to, False, session.api).workspace.id,
        producer_capsule_id=producer.id,
        outputs=[
            SharedOutput(name=name, alias=alias or None, sensitive=sensitive)
            for name, _, alias in (item.partition("=") for item in outputs)
        ],
        sensitive_policy=SensitivePolicy(allow=True) if sensitive else None,
    )
    share = session.api.create_share(request)
    session.show(
        share, f"Offered. The other Workspace accepts with: takosumi share approve {share.id}"
    )


@command(app, "list")
def list_shares(session: Session) -> None:
    """List what a Workspace gives and receives."""
    home = session.workspace.id
    session.table(
        session.api.shares(home),
        {
            "WITH": lambda s: (
                f"to {s.to_workspace_handle or s.to_workspace_id}"
                if s.from_workspace_id == home
                else f"from {s.from_workspace_handle or s.from_workspace_id}"
            ),
            "PRODUCER": lambda s: s.producer_name or "",
            "PRODUCER ID": lambda s: s.producer_capsule_id,
            "OUTPUTS": lambda s: " ".join(item.received_as for item in s.outputs),
            "STATUS": lambda s: terminal.status(s.status),
            "ID": lambda s: s.id,
        },
        "Nothing is shared.",
    )


@command(app)
def approve(session: Session, id: ShareId) -> None:
    """Accept another Workspace's offer."""
    share = session.api.approve_share(id)
    example = f"VARIABLE={share.producer_capsule_id}.{share.outputs[0].received_as}"
    session.show(share, f"Approved. Use it: takosumi dependency add CAPSULE {example}")


@command(app)
def decline(session: Session, id: ShareId) -> None:
    """Turn down another Workspace's offer."""
    session.show(session.api.decline_share(id), "Declined.")


@command(app)
def revoke(session: Session, id: ShareId) -> None:
    """Withdraw an offer. Plans that use it can no longer be applied."""
    session.show(session.api.revoke_share(id), "Revoked.")
