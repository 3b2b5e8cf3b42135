"""One folder's configuration, as OpenTofu itself reads it."""

import os
import re
import textwrap
from pathlib import Path
from typing import Any

from pydantic import Field

from takosumi.base import files
from takosumi.runner import sandbox
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.scan.outline import Outline, for_scanning, read_outline
from takosumi.runner.tofu.events import NO_ENCRYPTION, diagnostics_of
from takosumi.runner.tree import auto_var_files, configuration_files
from takosumi.schemas import codec
from takosumi.schemas.common import Diagnostic, Wire
from takosumi.schemas.modules import BasicType, OutputDeclaration, ProviderRequirement, Variable
from takosumi.schemas.variable_types import written
from takosumi.secrecy.credentials import without_credentials
from takosumi.secrecy.names import meaning
from takosumi.secrecy.shapes import is_credential

SCAN_FORMAT = 6
_UNSET = re.compile(r"module\.([\w-]+)\.\w+ depends on (\S+) which is not available")
_BASIC_TYPES: dict[str, BasicType] = {"string": "string", "number": "number", "bool": "boolean"}


class ModuleScan(Wire):
    """Empty but for its diagnostics if the module cannot be read."""

    diagnostics: list[Diagnostic] = Field(default_factory=list)
    variables: list[Variable] = Field(default_factory=list)
    outputs: list[OutputDeclaration] = Field(default_factory=list)
    providers: list[ProviderRequirement] = Field(default_factory=list)
    constraints: dict[str, list[str]] = Field(default_factory=dict)
    calls: dict[str, str] = Field(default_factory=dict)
    resources: list[str] = Field(default_factory=list)
    data_sources: list[str] = Field(default_factory=list)
    provisioners: list[str] = Field(default_factory=list)
    outline: Outline | None = None


def scan_module(box: Sandbox, source: Path, path: str, scratch: Path) -> ModuleScan:
    """Scan source/path. It is not inert, so it runs from an empty folder, with no network."""
    with files.scratch(scratch) as work:
        folder = box.inside(source, "source") / path

        def tofu(*arguments: str) -> sandbox.Result:
            env = NO_ENCRYPTION | {"TF_DATA_DIR": str(box.inside(work) / "data")}
            argv = [box.tofu_program, *arguments]
            command = box.command(work, argv, env=env, read_only={"source": source})
            return sandbox.run(command, scratch, seconds=60)

        def show(folder: Path) -> sandbox.Result:
            # Committed values can decide a module's source. A child module's are never loaded,
            # so they must not be what fails it.
            arguments = ["show", "-json", "-no-color", f"-module={folder}"]
            shown = tofu(*arguments, *values)
            return tofu(*arguments) if shown.code and values else shown

        names = [entry.name for entry in (source / path).iterdir() if entry.is_file()]
        values = [f"-var-file={folder / name}" for name in auto_var_files(names)]
        shown = show(folder)
        if shown.code and _copy_for_scanning(source / path, names, work / "copy"):
            folder = box.inside(work) / "copy"
            shown = show(folder)
        if shown.code and (unset := _UNSET.search(" ".join(shown.stderr.split()))):
            return ModuleScan(diagnostics=[_source_unknown(unset[1], unset[2], path)])
        if shown.code:
            # `show` reports in prose. `get` meets the same errors and gives their places.
            found = diagnostics_of(tofu(f"-chdir={folder}", "get", "-json").stdout, path)
            errors = [item for item in found if item.severity == "error"]
            prose = Diagnostic(message=shown.stderr.strip()[:2000] or "The scan failed.", path=path)
            code = {"code": "opentofu_configuration_invalid"}
            return ModuleScan(diagnostics=[e.model_copy(update=code) for e in errors or [prose]])
        # `path.module` is "." in a Run's root module, and here it is the way from the empty folder.
        here = os.path.relpath(folder, box.inside(work)) + "/"
    scan = _read(codec.loads(shown.stdout), read_outline(source / path))
    for name, called in scan.calls.items():
        if called.startswith(here):
            scan.calls[name] = f"./{called.removeprefix(here)}"
    return scan


def _copy_for_scanning(folder: Path, names: list[str], copy: Path) -> bool:
    """False if that changes nothing."""
    files.remove(copy)
    copy.mkdir()
    differs = False
    for name in configuration_files(names):
        text = (folder / name).read_bytes()
        (copy / name).write_bytes(plain := for_scanning(text, is_json=name.endswith(".json")))
        differs |= plain != text
    return differs


def _source_unknown(call: str, variable: str, path: str) -> Diagnostic:
    return Diagnostic(
        code="module_source_unknown",
        message=f'The source of module "{call}" depends on {variable}, which has no value here.',
        detail="Make the source a literal, or give the variable a default.",
        path=path,
    )


def _read(shown: dict[str, Any], outline: Outline) -> ModuleScan:
    module = shown["root_module"]
    resources = module.get("resources", [])
    configs = _provider_configs(shown.get("provider_config", {}), resources, outline)
    constraints: dict[str, list[str]] = {config["full_name"]: [] for config in configs.values()}
    for config in configs.values():
        if "version_constraint" in config:
            constraints[config["full_name"]].append(config["version_constraint"])
    return ModuleScan(
        variables=[
            _variable(name, facts, outline) for name, facts in module.get("variables", {}).items()
        ],
        outputs=[
            OutputDeclaration.model_validate({"name": name, **facts})
            for name, facts in module.get("outputs", {}).items()
        ],
        providers=[
            ProviderRequirement(
                provider=config["full_name"],
                module_local_name=config["name"],
                child_alias=key.partition(".")[2] or None,
            )
            for key, config in configs.items()
        ],
        constraints=constraints,
        calls={
            name: call.get("source", "") for name, call in module.get("module_calls", {}).items()
        },
        resources=[item["type"] for item in resources if item["mode"] == "managed"],
        data_sources=[item["type"] for item in resources if item["mode"] == "data"],
        provisioners=[p["type"] for item in resources for p in item.get("provisioners", [])],
        outline=outline,
    )


def _provider_configs(
    configs: dict[str, Any], resources: list[Any], outline: Outline
) -> dict[str, Any]:
    """Without the built-in provider, and without the twin that OpenTofu adds to a renamed one."""
    used = {item.get("provider_config_key") for item in resources} | set(outline.provider_blocks)
    renamed = {
        c["full_name"] for c in configs.values() if not c["full_name"].endswith(f"/{c['name']}")
    }

    def is_twin(key: str, source: str) -> bool:
        return source in renamed and source.endswith(f"/{key}") and key not in used

    return {
        key: config
        for key, config in configs.items()
        if not config["full_name"].startswith("terraform.io/builtin/")
        and not (is_twin(key, config["full_name"]) and "version_constraint" not in config)
    }


def _type_text(name: str, kind: Any, declared: str, *, is_secret: bool) -> str:
    """The module's own words, unless a default or a comment in them may be a secret."""
    is_named = any(
        meaning(word) == "credential" for word in re.findall(r"\w+", f"{name} {declared}")
    )
    if is_secret or is_named or is_credential(declared) or "(" not in declared:
        return written(kind)
    first, _, rest = declared.replace("\r\n", "\n").partition("\n")
    return f"{first}\n{textwrap.dedent(rest)}".strip()


def _variable(name: str, facts: dict[str, Any], outline: Outline) -> Variable:
    kind = facts.get("type", "dynamic")
    secret = bool(facts.get("sensitive") or facts.get("ephemeral"))
    declared, is_structure = outline.variable_types.get(name, ""), not isinstance(kind, str)
    return Variable(
        name=name,
        type="json" if is_structure else _BASIC_TYPES.get(kind, "unknown"),
        has_default=not facts.get("required"),
        description=facts.get("description"),
        default=None if secret else without_credentials({name: facts.get("default")})[name],
        sensitive=facts.get("sensitive", False),
        ephemeral=facts.get("ephemeral", False),
        any_type=kind == "dynamic" and bool(declared),
        full_type=kind if is_structure else None,
        type_text=_type_text(name, kind, declared, is_secret=secret) if is_structure else None,
    )
