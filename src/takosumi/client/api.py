from takosumi.client.account import AccountRoutes
from takosumi.client.capsules import CapsuleRoutes
from takosumi.client.changes import ChangeRoutes
from takosumi.client.connections import ConnectionRoutes
from takosumi.client.graph import GraphRoutes
from takosumi.client.interfaces import InterfaceRoutes
from takosumi.client.notifications import NotificationRoutes
from takosumi.client.pull_requests import PullRequestRoutes
from takosumi.client.runs import RunRoutes
from takosumi.client.sources import SourceRoutes
from takosumi.client.state import StateRoutes
from takosumi.client.trials import TrialRoutes
from takosumi.client.workspaces import WorkspaceRoutes
from takosumi.schemas.discovery import Capabilities, Discovery


class Client(
    AccountRoutes,
    WorkspaceRoutes,
    ConnectionRoutes,
    SourceRoutes,
    PullRequestRoutes,
    CapsuleRoutes,
    ChangeRoutes,
    RunRoutes,
    TrialRoutes,
    StateRoutes,
    GraphRoutes,
    InterfaceRoutes,
    NotificationRoutes,
):
    """`Client(url, token)`. Lists are iterators that follow every page."""

    def discovery(self) -> Discovery:
        return self._call(Discovery, "GET", f"{self.url}/.well-known/takosumi")

    def capabilities(self) -> Capabilities:
        return self._call(Capabilities, "GET", "/capabilities")
