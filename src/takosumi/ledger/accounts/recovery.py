"""Taking an account back from whoever holds it."""

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger.access.oauth import end_grants
from takosumi.ledger.tables.accounts import SessionRow, TokenRow
from takosumi.ledger.tables.oidc import DeviceRow, GrantRow
from takosumi.ledger.tables.signin import IdentityRow, InvitationRow, PasskeyRow, TicketRow


def revoke_credentials(db: Session, account_id: str) -> None:
    for table in (SessionRow, TicketRow, PasskeyRow, IdentityRow, DeviceRow):
        db.delete(table, table.account_id == account_id)
    db.delete(InvitationRow, InvitationRow.invited_by == account_id)
    live = (TokenRow.account_id == account_id) & TokenRow.revoked_at.is_(None)
    db.update_where(TokenRow, live, revoked_at=now())
    end_grants(db, GrantRow.account_id == account_id)
