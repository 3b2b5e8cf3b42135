"""A Capsule's sign-in client. A plan only pins its values; claiming the apply registers it."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.oidc import clients
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.capsules import OidcClient
from takosumi.workflows.services import Services


def pinned(db: Session, s: Services, run: RunRow) -> OidcClient | None:
    """Refuses a plan that would point the app to an issuer that is no longer here."""
    asked = configs.settings_of(db, run).oidc_client
    if asked is None or runs.plan_options(run).mode != "plan":
        return None
    # A worker that is not told the public URL relies on the check made at the request.
    if s.public_url and asked.issuer_url != s.public_url:
        raise Conflict(
            f"The plan gives the app the issuer {asked.issuer_url}, and this server is now "
            f"{s.public_url}. Re-adopt the Capsule, so that it is planned with the new address.",
            reason="oidc_issuer_changed",
        )
    return asked


def register(db: Session, s: Services, run: RunRow) -> None:
    if asked := pinned(db, s, run):
        clients.register(db, run, db.get(CapsuleRow, run.capsule_id), asked)
