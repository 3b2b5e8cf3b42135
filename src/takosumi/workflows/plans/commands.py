"""The commands that make a plan and show it."""

import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from takosumi.base.settings import MiB
from takosumi.runner import archive
from takosumi.runner.supervisor.folder import Step
from takosumi.runner.tofu import schema_replay
from takosumi.runner.tofu.providers import Providers
from takosumi.runner.tofu.schema_replay import SchemaReplay
from takosumi.runner.tofu.workdir import PLAN_FILE, Workdir
from takosumi.runner.tree import is_configuration
from takosumi.workflows.execution.checkout import Checkout

SHOWN = "plan.json"
_LARGE_PROVIDER = 64 * MiB  # a smaller one starts about as quickly as its replay


def _large_programs(providers: Providers) -> dict[str, Path]:
    return {
        source: path
        for source, package in providers.packages.items()
        for path in sorted(Path(package).glob(f"terraform-provider-{source.split('/')[-1]}*"))[:1]
        if path.stat().st_size >= _LARGE_PROVIDER
    }


def replay_for(
    checkout: Checkout, providers: Providers
) -> AbstractContextManager[SchemaReplay | None]:
    workdir, programs = checkout.workdir, _large_programs(providers)
    if not (programs and workdir.box.bubblewrap):
        return nullcontext()
    words = {name.encode() for name in checkout.state.types}
    for folder in checkout.graph.scans:
        for name in filter(is_configuration, (p.name for p in (workdir.source / folder).iterdir())):
            real = workdir.tree.resolve(f"{folder}/{name}")
            code = real and archive.collect(workdir.source, real, 1024 * MiB)
            words.update(re.findall(rb"[\w-]+", code or b""))
    place = checkout.folder.path.resolve() / "schemas"
    return SchemaReplay(workdir.box, place, programs, workdir.environment, words)


def show(workdir: Workdir, replay: SchemaReplay | None) -> Step:
    arguments = "show", "-json", "-no-color", *workdir.var_options, workdir.inside(PLAN_FILE)
    if replay is None:
        return Step(workdir.tofu(*arguments), SHOWN)
    command = workdir.tofu(*arguments, read_only={schema_replay.MOUNT: replay.sockets})
    return Step(command, SHOWN, shortcut=str(replay.environment_file))


def steps(workdir: Workdir, flags: list[str], replay: SchemaReplay | None) -> list[Step]:
    flags = [f"-out={workdir.inside(PLAN_FILE)}", *workdir.var_options, *flags]
    return [Step(workdir.tofu("plan", "-json", "-input=false", *flags)), show(workdir, replay)]
