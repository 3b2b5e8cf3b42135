"""`takosumi check`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import terminal, values
from takosumi.cli.proposal import grant_lines
from takosumi.cli.session import Json
from takosumi.cli.terminal import Stop, advice, out, say, text

app = typer.Typer()
_STYLES = {"error": "red", "warning": "yellow", "info": ""}


@app.command(rich_help_panel="Prepare")
def check(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", exists=True, file_okay=False, help="A working tree.")
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Check a working tree's modules and manifest as an install would, without a server."""
    # Slow to load, and only needed here.
    from takosumi.runner import check as checking
    from takosumi.runner.manifest.propose import describe

    with tempfile.TemporaryDirectory(prefix="takosumi-check-") as name:
        scratch = Path(name).resolve()
        box = checking.local_sandbox(values.local_tofu(), scratch, lambda why: say(why, "yellow"))
        result = checking.check(box, folder, scratch)
    modules, manifest = list(map(describe, result.graphs)), result.tree.manifest.summary
    errors = sum(item.severity == "error" for item in result.diagnostics)
    if as_json:
        terminal.print_json(
            {
                "repositoryManifest": manifest,
                "defaultModule": result.default_module,
                "modules": modules,
                "diagnostics": result.diagnostics,
            }
        )
    else:
        for module in (module for module in modules if module.path in result.tree.modules):
            providers = ", ".join(need.label for need in module.provider_requirements) or "none"
            facts = f"  variables: {len(module.variables)}, outputs: {len(module.outputs)}"
            out.print(text(module.path, "bold") + text(f"{facts}, providers: {providers}"))
            for line in grant_lines(module.manifest.grants) if module.manifest else ():
                out.print(text(f"  asks for {line}"))
        for item in result.diagnostics:
            out.print(advice(f"{item.severity.capitalize()}: {item}", _STYLES[item.severity]))
    if errors:
        raise Stop(f"{errors} {'problem' if errors == 1 else 'problems'} to mend.", reported=True)
    note = "The manifest is valid." if manifest.status == "present" else "There is no manifest."
    if len(result.tree.modules) > 1:
        default = result.default_module
        note += f' An install takes "{default}".' if default else " An install needs --module."
    say(f"No errors. {note}", "green")
