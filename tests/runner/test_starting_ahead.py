"""A supervisor that is started before its steps are known."""

import subprocess
import sys
from dataclasses import replace

from takosumi.runner.supervisor.folder import Job, JobFolder, Step
from takosumi.runner.supervisor.process import Command
from tests.support.programs import eventually

EMPTY = Job([], False, 600, 0, 1 << 20)
DIES = """
import os, sys
from pathlib import Path
from takosumi.runner.supervisor.folder import Job, JobFolder
folder = JobFolder(Path(sys.argv[1]))
folder.start_ahead(Job([], False, 600, 0, 1 << 20))
os._exit(0)
"""


def test_it_runs_the_steps_that_come_and_ends_if_none_ever_do(tmp_path):
    given, aborted, orphaned = folders = [JobFolder(tmp_path / name) for name in "abc"]
    for folder in folders:
        folder.create()
    for folder in (given, aborted):
        folder.start_ahead(EMPTY)
        eventually(folder.started_file.exists)
    step = Step(Command(["/bin/sh", "-c", "echo ran"], str(given.work), {}), "said")
    given.describe(replace(EMPTY, steps=[step]))
    subprocess.run([sys.executable, "-c", DIES, orphaned.path], check=True)

    assert eventually(orphaned.exit).code == 1 and given.exit() is None
    aborted.abort()
    given.start()
    assert eventually(given.exit).code == 0 and (given.path / "said").read_text() == "ran\n"
    assert aborted.exit().code == 1
