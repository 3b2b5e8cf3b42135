"""Every table. Importing this package completes the schema that migrations are checked against."""

from takosumi.base import keys
from takosumi.base.jobs import fair_queue
from takosumi.ledger.tables import (
    accounts,
    activity,
    backups,
    capsules,
    connections,
    dependencies,
    discards,
    drift,
    interfaces,
    nodes,
    notifications,
    oidc,
    pull_requests,
    runs,
    signin,
    sources,
    state,
    workspaces,
)

__all__ = [
    "accounts",
    "activity",
    "backups",
    "capsules",
    "connections",
    "dependencies",
    "discards",
    "drift",
    "fair_queue",
    "interfaces",
    "keys",
    "nodes",
    "notifications",
    "oidc",
    "pull_requests",
    "runs",
    "signin",
    "sources",
    "state",
    "workspaces",
]
