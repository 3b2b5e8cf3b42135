"""Which OpenTofu a Capsule runs: the version that it names, or else what suits its repository."""

from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu import releases
from takosumi.runner.tools import Tofu
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.common import Diagnostic
from takosumi.workflows.services import Services


def provide(s: Services, runner_id: str, version: str | None) -> Tofu:
    """It may download, so call it outside a transaction."""
    usual = s.sandbox(runner_id).tofu
    for tofu in (usual, s.base_sandbox.tofu, *s.runner_tofus.values()):
        if version in (None, tofu.version):
            return tofu
    return releases.fetch(version or "", s.settings.opentofu_channel)


def require_accepted(graph: ModuleGraph, version: str) -> None:
    advice = "Choose a version that fits (--opentofu VERSION), or change the code."
    releases.require_accepted(graph, version, advice)


def for_module(s: Services, runner_id: str, version: str | None, graph: ModuleGraph) -> Tofu:
    if version is None:
        known = {tofu.version for tofu in (s.base_sandbox.tofu, *s.runner_tofus.values())}
        usual = s.sandbox(runner_id).tofu.version
        version = releases.choose(graph, usual, known, s.settings.opentofu_channel)
    tofu = provide(s, runner_id, version)
    require_accepted(graph, tofu.version)
    return tofu


def notes(graph: ModuleGraph, settings: CapsuleSettings, running: str) -> list[Diagnostic]:
    if settings.opentofu_version or graph.named_version in (None, running):
        return []
    message = f".opentofu-version names {graph.named_version}, and this plan is made by {running}."
    detail = "That release is not offered here, or does not fit required_version."
    return [Diagnostic(severity="warning", message=message, detail=detail)]
