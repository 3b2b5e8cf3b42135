"""A Workspace's graph, Sources, Connections, people and rules."""

from takosumi.web.dashboard.workspace import (
    activity,
    connections,
    create,
    drift,
    graph,
    many,
    members,
    notifications,
    pull_requests,
    resources,
    rules,
    settings,
    shares,
    sources,
)
from takosumi.web.pages.routing import router

routes = router()
_MODULES = (create, graph, shares, sources, connections, members, activity, settings, rules)
for _module in (*_MODULES, drift, notifications, pull_requests, many, resources):
    routes.include_router(_module.routes)
