"""Searching everything that a server keeps or shows for planted marker values."""

import base64
import os
import re
from contextlib import suppress
from pathlib import Path


def spellings(marker):
    raw = marker.encode()
    # At each of the three places where it can lie in a longer encoded text.
    return [raw, *(base64.b64encode(b"\0" * at + raw)[4:-4] for at in range(3))]


def leaks_in(places, markers):
    return {
        (name, marker)
        for name, content in places.items()
        for marker in markers
        if any(spelling in content for spelling in spellings(marker))
    }


def stored(server):
    """Every file of the server's but its job folders: the log, the database, blobs and caches."""
    found, paths = {}, [server.log]
    for folder, inner, names in os.walk(server.data):  # it passes over folders that vanish
        inner[:] = [name for name in inner if Path(folder, name) != server.data / "jobs"]
        paths += [Path(folder, name) for name in names]
    for path in paths:
        with suppress(FileNotFoundError):
            if path.is_file():
                found[str(path)] = path.read_bytes()
    return found


def command_lines():
    """What `ps` shows."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found[str(path)] = (path / "cmdline").read_bytes()
    return found


def read_everything(api):
    """Every GET route but the owner's state download, with every id that any answer has shown."""
    routes = api.http.get(f"{api.url}/openapi.json").json()["paths"]
    routes = [r.removeprefix("/api/v1") for r in routes if "get" in routes[r] and "/api/v1/" in r]
    asked, answered = set(), set()
    while True:
        ids = set(re.findall(r'"(?:id|\w+Id)":"(?!req_)([a-z]+_\w+)"', "".join(api.seen)))
        fresh = {
            (route, re.sub(r"\{\w+\}", id, route))
            for route in routes
            for id in ids
            if route.count("{") < 2 and not route.endswith("/state") and fits(route, id)
        } - asked
        if not fresh:
            return answered
        for route, path in fresh:
            query = {"workspaceId": api.workspace.id} if "{" not in route else None
            if api.request("GET", path, params=query).is_success:
                answered.add(route)
        asked |= fresh


def fits(route, id):
    """Whether an id's prefix abbreviates the route's parameter, as `sv` does stateVersionId."""
    parameter = re.search(r"\{(\w+)\}", route)
    return not parameter or re.search(".*".join(id.partition("_")[0]), parameter[1], re.I)
