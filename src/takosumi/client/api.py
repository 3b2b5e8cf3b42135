from takosumi.client.account import AccountRoutes
from takosumi.client.changes import ChangeRoutes
from takosumi.client.connections import ConnectionRoutes
from takosumi.client.deploying import Deploying
from takosumi.client.graph import GraphRoutes
from takosumi.client.interfaces import InterfaceRoutes
from takosumi.client.notifications import NotificationRoutes
from takosumi.client.pull_requests import PullRequestRoutes
from takosumi.client.state import StateRoutes
from takosumi.client.trials import TrialRoutes
from takosumi.client.workspaces import WorkspaceRoutes
from takosumi.schemas.discovery import Capabilities, Discovery


class Client(
    Deploying,
    AccountRoutes,
    WorkspaceRoutes,
    ConnectionRoutes,
    PullRequestRoutes,
    ChangeRoutes,
    TrialRoutes,
    StateRoutes,
    GraphRoutes,
    InterfaceRoutes,
    NotificationRoutes,
):
    """Talks to one server with one token. Use it in a `with` block, or call `close`.

    A method that gives an iterator follows every page. `key` is an idempotency key, and is made
    up if you give none.
    """

    def discovery(self) -> Discovery:
        """What this server is, and where its endpoints are."""
        return self._call(Discovery, "GET", f"{self.url}/.well-known/takosumi")

    def capabilities(self) -> Capabilities:
        return self._call(Capabilities, "GET", "/capabilities")
