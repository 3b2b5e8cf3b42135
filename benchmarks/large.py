"""A thousand AWS resources, 150 ms for each API call, and a commit that changes one tag."""

from functools import partial

from benchmarks import aws
from benchmarks.measuring import mirror_in, serving
from benchmarks.side_by_side import compare, ratio
from tests.support.repository import block, output, variable


def _module(provider, release):
    name = '"${var.side}-${count.index}"'
    resources = [
        block('resource "aws_iam_role" "it"', count=500, name=name, assume_role_policy=aws.TRUST),
        block('resource "aws_sns_topic" "it"', count=499, name=name),
        block(
            'resource "aws_cloudwatch_log_group" "it"',
            name="var.side",
            tags=f"{{ release = {release} }}",
        ),
        output("release", "tonumber(aws_cloudwatch_log_group.it.tags.release)"),
    ]
    return provider + variable("side") + "".join(resources)


def measure(folder):
    mirror = mirror_in(folder)
    with aws.moto(folder, mirror, 0.15) as url, serving(folder / "server", mirror) as server:
        # Not an `endpoints` block, which real modules lack, and which takes seconds to validate.
        (config := server.world / "aws.config").write_text(f"[default]\nendpoint_url = {url}\n")
        module = partial(_module, aws.provider(url, f'shared_config_files = ["{config}"]'))
        # The first plan has nothing to refresh, so the second has no preview.
        seconds = compare(folder, mirror, server.api(), module, 3, warming=2)
    yield ratio("Commit to first diff, 1,000 AWS resources", seconds, "first diff", 0.25)
    yield ratio("Commit to plan, 1,000 AWS resources", seconds, "plan", 1.0)
