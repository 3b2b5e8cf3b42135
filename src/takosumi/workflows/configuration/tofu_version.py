"""Which OpenTofu a Capsule runs: the version that it names, or else its runner profile's."""

from takosumi.base.errors import Invalid
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu import releases
from takosumi.runner.tools import Tofu, version_numbers
from takosumi.workflows.services import Services

# From this version on, OpenTofu has its own rules for which constraints are meant for it.
_JUDGES_FOR_ITSELF = (1, 12)


def provide(s: Services, runner_id: str, version: str | None) -> Tofu:
    """It may download, so call it outside a transaction."""
    usual = s.sandbox(runner_id).tofu
    for tofu in (usual, s.base_sandbox.tofu, *s.runner_tofus.values()):
        if version in (None, tofu.version):
            return tofu
    return releases.fetch(version or "", s.settings.opentofu_channel)


def require_accepted(graph: ModuleGraph, version: str) -> None:
    if version_numbers(version) >= _JUDGES_FOR_ITSELF:
        return
    for folder, constraint in graph.required_versions:
        if not releases.accepts(constraint, version):
            raise Invalid(
                f'The module in "{folder}" has required_version = "{constraint}", and the Capsule '
                f"would run OpenTofu {version}. Choose a version that fits (--opentofu VERSION), "
                "or change the constraint.",
                reason="opentofu_version_mismatch",
            )
