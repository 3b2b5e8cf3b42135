"""OpenTofu's releases: fetching one, and telling whether a module accepts it."""

import functools
import operator
import re
import time

import structlog

from takosumi.base.errors import Conflict, Invalid, SetupError
from takosumi.runner import tools
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tools import Tofu, version_numbers
from takosumi.schemas.modules import RELEASE

log = structlog.get_logger()
OLDEST = (1, 9)
_CLAUSE = re.compile(r"\s*(~>|[<>!]=|[<>=])?\s*v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})\s*")
_COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "~>": operator.ge,
}


def accepts(constraint: str, version: str) -> bool:
    """A clause that is not plain numbers is left to OpenTofu, which checks again."""
    have = version_numbers(version)[:3]
    for clause in filter(None, map(_CLAUSE.fullmatch, constraint.split(","))):
        sign, named = clause[1] or "=", version_numbers(clause[2])
        fixed = len(named) - 1 if sign == "~>" else 0
        if have[:fixed] != named[:fixed] or not _COMPARE[sign](have, (*named, 0, 0)[:3]):
            return False
    return True


def misfit(graph: ModuleGraph, version: str) -> str | None:
    """What in the code rules that version out. From 1.12 on, OpenTofu has its own rules for it."""
    if version_numbers(version) >= (1, 12):
        return None
    for folder, scan in graph.scans.items():
        if scan.outline and (what := scan.outline.needs_1_12):
            return f'The module in "{folder}" uses {what}, which needs OpenTofu 1.12'
    for folder, constraint in graph.required_versions:
        if not accepts(constraint, version):
            return f'The module in "{folder}" has required_version = "{constraint}"'
    return None


def require_accepted(graph: ModuleGraph, version: str, advice: str) -> None:
    if cause := misfit(graph, version):
        message = f"{cause}, and the Capsule would run OpenTofu {version}. {advice}"
        raise Invalid(message, reason="opentofu_version_mismatch")


@functools.lru_cache(8)
def _offered(channel: str, _period: float) -> set[str]:
    try:
        return tools.offered_tofus(channel)
    except SetupError as error:
        log.warning("The versions of OpenTofu could not be listed", cause=str(error))
        return set()


def choose(graph: ModuleGraph, usual: str, at_hand: set[str], channel: str) -> str:
    """The version that the repository names, else the usual one, else the newest that fits."""
    named = graph.named_version

    def rank(version: str) -> tuple[object, ...]:
        numbers = version_numbers(version)
        is_series = numbers[:2] == version_numbers(named or "")[:2]
        is_meant = all(accepts(constraint, version) for _, constraint in graph.required_versions)
        return version == named, is_series, version == usual, is_meant, numbers

    def best(versions: set[str]) -> str | None:
        fitting = (v for v in versions if (v == usual or _is_usable(v)) and not misfit(graph, v))
        return max(fitting, key=rank, default=None)

    versions = {usual, *at_hand, *tools.installed_tofus()}
    if (found := best(versions)) is None or (named and _is_usable(named) and found != named):
        found = best(versions := versions | _offered(channel, time.monotonic() // 600))
    if found is None:
        choices = ", ".join(sorted(filter(_is_usable, versions), key=version_numbers))
        require_accepted(graph, usual, f"None of {choices} fits. Change that, or add a version.")
    return found or usual


def _is_usable(version: str) -> bool:
    return bool(re.fullmatch(RELEASE, version)) and version_numbers(version) >= OLDEST


def fetch(version: str, channel: str) -> Tofu:
    """Needs the channel only the first time."""
    if not _is_usable(version):
        raise Invalid(
            f"OpenTofu {version} cannot be used. Choose a release from 1.9.0 on.",
            reason="opentofu_version_unsupported",
        )
    spec = f"opentofu=={version}"
    try:
        if not tools.is_installed(spec):
            _require_offered(version, channel)
        tofu = tools.identify(tools.install(spec, channel=channel) / "bin" / "tofu", OLDEST)
        if tofu is None or tofu.version != version:
            raise SetupError(f"The package {spec} does not run here as that version.")
    except SetupError as error:
        # The cause names the server's folders and proxies, so it is for the operator.
        log.warning("OpenTofu could not be installed", version=version, cause=str(error))
        raise Conflict(
            f"OpenTofu {version} is not on this server, and could not be downloaded. Try again, "
            "or ask an operator to check the server's log and TAKOSUMI_OPENTOFU_CHANNEL.",
            reason="opentofu_version_unavailable",
        ) from None
    return tofu


def _require_offered(version: str, channel: str) -> None:
    if version not in (offered := tools.offered_tofus(channel)):
        choices = ", ".join(sorted(filter(_is_usable, offered), key=version_numbers)) or "none"
        raise Invalid(
            f"There is no OpenTofu {version} to install. The choices are: {choices}.",
            reason="opentofu_version_unknown",
        )
