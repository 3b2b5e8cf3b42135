"""What an operator does to accounts, on the database directly."""

from collections.abc import Iterator

from takosumi.base.paging import every_page
from takosumi.base.settings import load_settings
from takosumi.schemas.activity import AccountEvent, ActivityFilter
from takosumi.schemas.people import Account
from takosumi.server.admin import open_existing
from takosumi.server.issuer import transaction
from takosumi.workflows.people import offboarding

__all__ = ["every_account", "every_event", "offboarding", "transaction"]


def every_account() -> Iterator[Account]:
    with open_existing(load_settings()).read() as db:
        for page in every_page(lambda window: offboarding.list_accounts(db, None, window)):
            yield from page.accounts


def every_event(wanted: ActivityFilter) -> Iterator[AccountEvent]:
    with open_existing(load_settings()).read() as db:
        for page in every_page(lambda window: offboarding.list_events(db, None, window, wanted)):
            yield from page.events
