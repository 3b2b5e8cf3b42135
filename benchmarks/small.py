"""A module of one resource, where our own overhead is all there is to see."""

from benchmarks.measuring import mirror_in, serving
from benchmarks.side_by_side import compare, ratio
from tests.support.repository import block, output, thing, variable


def _builtin(release):
    return variable("side") + thing("it", release) + output("release", "terraform_data.it.output")


def _with_provider(release):
    offset = block('resource "time_offset" "it"', offset_days=release + 1)
    return variable("side") + offset + output("release", "time_offset.it.offset_days - 1")


def measure(folder):
    mirror = mirror_in(folder)
    with serving(folder / "server", mirror) as server:
        modules = ("a provider", _with_provider, 1.5), ("no provider", _builtin, 1.9)
        for name, module, target in modules:
            seconds = compare(folder / name.replace(" ", "-"), mirror, server.api(), module, 7)
            yield ratio(f"Commit to plan, one resource, {name}", seconds, "plan", target)
            yield ratio(f"Apply to Outputs, one resource, {name}", seconds, "apply")
