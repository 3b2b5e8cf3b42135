"""`takosumi vendor`."""

import shutil
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import values
from takosumi.cli.terminal import Stop, out, print_table, say

app = typer.Typer()


@app.command(rich_help_panel="Prepare")
def vendor(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", exists=True, file_okay=False, help="A working tree.")
    ] = Path(),
    check: Annotated[
        bool, typer.Option("--check", help="Fetch nothing, and fail if the copies are out of step.")
    ] = False,
) -> None:
    """Copy remote modules into a working tree and point to the copies. Run again to update."""
    from takosumi.runner import vendor as vendoring  # slow to load, and only needed here

    folder = vendoring.root_for(folder)
    if check:
        if problems := list(vendoring.out_of_step(folder, say)):
            raise Stop("\n".join([*problems, "To mend this: takosumi vendor"]))
        return out.print("The copies are in step with their calls.")
    copies = vendoring.vendor(values.local_tofu(), folder, say)
    if not copies:
        return out.print("No module here has a remote source.")
    rows = ((f"{vendoring.FOLDER}/{c.name}", c.origin.source, c.origin.resolved) for c in copies)
    print_table(["COPY", "FROM", "VERSION"], rows)
    if shutil.which("git"):
        ignored = [
            "git",
            "ls-files",
            "--others",
            "--ignored",
            "--exclude-standard",
            vendoring.FOLDER,
        ]
        if subprocess.run(ignored, cwd=folder, capture_output=True).stdout:
            say(f"Git ignores some of these files: `git add --force {vendoring.FOLDER}`.", "yellow")
    return say("Resource addresses are as they were. Commit the changes and push.")
