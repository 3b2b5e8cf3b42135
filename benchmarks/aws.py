"""Forty AWS resources on moto. Each commit changes a tag on all of them."""

import json
import sys
from contextlib import contextmanager

from benchmarks.measuring import mirror_in, serving
from benchmarks.side_by_side import compare, ratio
from tests.support import programs
from tests.support.repository import block, output, variable

_TRUST = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Action": "sts:AssumeRole",
            "Principal": {"Service": "ec2.amazonaws.com"},
        }
    ],
}
TRUST = f"jsonencode({json.dumps(_TRUST)})"
_NAME, _VPC = '"${var.side}-${count.index}"', {"vpc_id": "aws_vpc.it[0].id"}
_RESOURCES = {
    "aws_vpc": {"count": 1, "cidr_block": '"10.0.0.0/16"'},
    "aws_internet_gateway": {"count": 1} | _VPC,
    "aws_subnet": {"count": 8, "cidr_block": '"10.0.${count.index}.0/24"'} | _VPC,
    "aws_route_table": {"count": 6} | _VPC,
    "aws_security_group": {"count": 6, "name": _NAME} | _VPC,
    "aws_iam_role": {
        "count": 6,
        "name": _NAME,
        "assume_role_policy": TRUST,
    },
    "aws_cloudwatch_log_group": {"count": 6, "name": _NAME},
    "aws_sns_topic": {"count": 6, "name": _NAME},
}


def provider(moto, *body):
    url = f'"{moto}"'
    return block(
        'provider "aws"',
        *body,
        region='"eu-west-1"',
        access_key='"bench"',
        secret_key='"bench"',
        skip_metadata_api_check="true",
        http_proxy=url,  # so that a call to any other host ends at moto too
        https_proxy=url,
    )


def _module(moto, release):
    endpoints = block(
        "endpoints", **dict.fromkeys(("ec2", "iam", "logs", "sns", "sts"), f'"{moto}"')
    )
    tagging = provider(moto, endpoints, block("default_tags", tags=f"{{ release = {release} }}"))
    resources = (block(f'resource "{kind}" "it"', **body) for kind, body in _RESOURCES.items())
    released = output("release", "tonumber(aws_vpc.it[0].tags_all.release)")
    return tagging + variable("side") + "".join(resources) + released


@contextmanager
def moto(folder, mirror, seconds_a_call):
    programs.add_to_mirror(mirror, "aws", "6.46.0")
    port = programs.free_port()
    argv = [sys.executable, "-m", "benchmarks.slow_moto", str(port), str(seconds_a_call)]
    with programs.service(argv, port, folder / "moto.log"):
        yield f"http://127.0.0.1:{port}"


def measure(folder):
    mirror = mirror_in(folder)
    with moto(folder, mirror, 0) as url, serving(folder / "server", mirror) as server:
        seconds = compare(folder, mirror, server.api(), lambda n: _module(url, n), 3)
    yield ratio("Commit to plan, 40 AWS resources", seconds, "plan", 0.8)
    yield ratio("Apply to Outputs, 40 AWS resources", seconds, "apply", 1.1)
