"""Taking an account back from whoever holds it."""

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import accounts, activity
from takosumi.ledger.access.oauth import end_grants
from takosumi.ledger.tables.accounts import AccountRow, SessionRow, TokenRow
from takosumi.ledger.tables.oidc import DeviceRow, GrantRow
from takosumi.ledger.tables.signin import IdentityRow, InvitationRow, PasskeyRow, TicketRow


def claim(db: Session, account: AccountRow, how: str) -> None:
    """The owner of its address has shown up. Its inviter may have held it until now."""
    if not account.email_verified:
        accounts.require_enabled(db, account.id)
        reset(db, account.id)
        accounts.mark_verified(db, account.id)
        activity.record_for_account(db, account.id, "account.verified", account.id, method=how)


def reset(db: Session, account_id: str) -> None:
    db.delete(IdentityRow, IdentityRow.account_id == account_id)
    revoke_credentials(db, account_id)


def revoke_credentials(db: Session, account_id: str) -> None:
    """Identities stay, so that a provider's person is still known to be this account."""
    for table in (SessionRow, TicketRow, PasskeyRow, DeviceRow):
        db.delete(table, table.account_id == account_id)
    db.delete(InvitationRow, InvitationRow.invited_by == account_id)
    live = (TokenRow.account_id == account_id) & TokenRow.revoked_at.is_(None)
    db.update_where(TokenRow, live, revoked_at=now())
    end_grants(db, GrantRow.account_id == account_id)
