"""Plans in the form of `tofu show -json`, for tests that need no OpenTofu."""

from takosumi.diffs import listing
from takosumi.runner.diff.plans import build_diff
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import read_plan
from takosumi.schemas import codec


def planned(before, after, actions="update", kind="aws_thing", about=None, **rest):
    change = {"actions": actions.split(), "before": before, "after": after} | rest
    facts = {"address": f"{kind}.it", "mode": "managed", "type": kind, "name": "it"}
    return facts | {"change": change} | (about or {})


def diff_of(*resources, masker=None, **rest):
    plan = read_plan(codec.dumps({"resource_changes": resources} | rest))
    return build_diff(plan, masker or Masker())


def printed(plan):
    """As the CLI prints it, without the padding."""
    return [" ".join(line.plain.split()) for line in listing.lines(plan) if line.plain]
