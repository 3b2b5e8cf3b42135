"""Reading `.tfvars` text with OpenTofu's own parser."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from takosumi.base import files
from takosumi.runner import sandbox
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.tofu.events import diagnostics_of
from takosumi.runner.tofu.state import read_state
from takosumi.schemas import codec

_SECONDS = 20
_MODULE = """
terraform {
  required_providers {
    terraform = { source = "terraform.io/builtin/terraform" }
  }
}
variable "text" {}
output "values" { value = %s }
"""
_ONE = "provider::terraform::decode_tfvars(var.text)"
_EACH = "[for text in var.text : try(provider::terraform::decode_tfvars(text), null)]"


def _cause(log: bytes) -> str:
    said = " ".join(item.detail or item.message for item in diagnostics_of(log, "."))
    # The function counts lines from 0.
    found = re.search(r"^:(\d+),[\d,-]+: (.*)", said, re.MULTILINE)
    return f"line {int(found[1]) + 1}: {found[2].rstrip('.')}." if found else said


def _output(box: Sandbox, scratch: Path, expression: str, text: str | list[str]) -> Any:
    with files.scratch(scratch) as work:
        (work / "main.tf").write_text(_MODULE % expression)
        (work / "terraform.tfvars.json").write_bytes(codec.dumps({"text": text}))
        command = box.command(work, [box.tofu_program, "apply", "-json", "-auto-approve"])
        result = sandbox.run(command, scratch, seconds=_SECONDS)
        if result.code:
            raise ValueError(_cause(result.stdout))
        outputs = read_state((work / "terraform.tfstate").read_bytes()).outputs or {}
    return outputs["values"].value


def decode_tfvars(box: Sandbox, scratch: Path, text: str) -> dict[str, Any]:
    """Raises ValueError with OpenTofu's explanation."""
    return dict(_output(box, scratch, _ONE, text + "\n"))


def decode_files(box: Sandbox, scratch: Path, texts: dict[str, str]) -> dict[str, Any]:
    """By file name, in one process. One that is not valid gives None."""
    hcl = {name: text + "\n" for name, text in texts.items() if not name.endswith(".json")}
    found = dict.fromkeys(texts)
    if hcl:
        found |= zip(hcl, _output(box, scratch, _EACH, list(hcl.values())), strict=True)
    for name in texts.keys() - hcl.keys():
        with suppress(ValueError, RecursionError):
            found[name] = codec.loads(texts[name])
    return found


def evaluate(box: Sandbox, scratch: Path, expression: str) -> Any:
    values = decode_tfvars(box, scratch, f"value = {expression.strip()}")
    if len(values) != 1:
        raise ValueError("it is more than one expression")
    return values["value"]
