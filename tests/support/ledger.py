"""A Workspace in a bare database, and a way to race transactions."""

import threading
from concurrent.futures import ThreadPoolExecutor

from takosumi.base.errors import Refusal
from takosumi.ledger import accounts, workspaces
from takosumi.ledger.access import Caller
from takosumi.ledger.workspaces import members
from takosumi.schemas.workspaces import MemberCreate, WorkspaceCreate
from tests.support.api import unique


class Team:
    def __init__(self, database):
        self.database = database
        self.owner = self.stranger()
        request = WorkspaceCreate(handle=unique(), type="organization")
        self.id = self.do(workspaces.create, self.owner, request, ["*"]).id

    def do(self, function, *arguments, **options):
        with self.database.write() as db:
            return function(db, *arguments, **options)

    def stranger(self):
        return Caller(self.do(accounts.ensure, f"{unique()}@example.test").id)

    def join(self, role):
        caller = self.stranger()
        request = MemberCreate(account_id=caller.account_id, role=role)
        self.do(members.add, self.owner, self.id, request)
        return caller


def race(*calls):
    """Starts all at once. Returns each one's result, or its refusal."""
    start = threading.Barrier(len(calls))

    def attempt(call):
        start.wait()
        try:
            return call()
        except Refusal as refusal:
            return refusal

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(attempt, calls))
