"""What a plan had read when it failed. OpenTofu saves that, and its errors may quote it."""

import os
from contextlib import suppress

import msgspec

from takosumi.base.errors import Cancelled
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner.tofu.plan import ShownPlan, read_plan
from takosumi.runner.tofu.schema_replay import SchemaReplay
from takosumi.runner.tofu.workdir import PLAN_FILE
from takosumi.workflows.execution import follow
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.plans import commands
from takosumi.workflows.services import Services


def read(
    s: Services, run: RunRow, checkout: Checkout, replay: SchemaReplay | None
) -> ShownPlan | None:
    """None if OpenTofu failed before it had read anything, or left no plan that it can show."""
    workdir, folder = checkout.workdir, checkout.folder.part("checks", 0)
    if not os.path.lexists(checkout.folder.work / PLAN_FILE):
        return None
    show = commands.show(workdir, replay)
    folder.create()
    folder.describe(follow.describe(s, run, workdir.box, workdir.work, [show]))
    folder.start()
    result = follow.await_command(s, run, folder)
    if result and result.stopped == "cancelled":
        raise Cancelled
    if result and result.stopped == "shutdown":
        raise follow.failure(result, [])
    if result and not (result.code or result.stopped):
        with suppress(msgspec.MsgspecError):
            return read_plan((folder.path / commands.SHOWN).read_bytes())
    return None
