"""The projects of an atlantis.yaml, with the arguments that their workflows give OpenTofu."""

import posixpath
import shlex
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import yaml  # type: ignore[import-untyped]

from takosumi.base.errors import Failure


@dataclass(frozen=True)
class Project:
    name: str | None
    path: str
    workspace: str
    var_files: list[str]
    backend_config: list[str]


def _words(steps: Any) -> list[str]:
    """Of `extra_args` and of `run` commands, wherever a step holds them."""
    if isinstance(steps, dict | list):
        return [
            word
            for it in (steps.values() if isinstance(steps, dict) else steps)
            for word in _words(it)
        ]
    try:
        return shlex.split(steps) if isinstance(steps, str) else []
    except ValueError:
        return []


def _option(words: list[str], name: str) -> list[str]:
    found = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and flag == name:
            found.append(value if equals else following)
    return list(dict.fromkeys(found))


def _project(entry: dict[str, Any], workflows: dict[str, Any]) -> Project:
    name, path = entry.get("name"), posixpath.normpath(str(entry["dir"]))
    workspace = str(entry.get("workspace") or "default")
    known = {"WORKSPACE": workspace, "PROJECT_NAME": name or "", "DIR": ".", "REPO_REL_DIR": path}
    steps = (workflows.get(entry.get("workflow") or "default") or {}).get("plan")
    words = [Template(word).safe_substitute(known) for word in _words(steps)]
    return Project(
        name and str(name),
        path,
        workspace,
        _option(words, "var-file"),
        _option(words, "backend-config"),
    )


def projects(top: Path) -> list[Project]:
    file = next((top / n for n in ("atlantis.yaml", "atlantis.yml") if (top / n).is_file()), None)
    try:
        document = (yaml.safe_load(file.read_bytes()) if file else None) or {}
        return [
            _project(it, document.get("workflows") or {}) for it in document.get("projects") or []
        ]
    except yaml.YAMLError as error:
        raise Failure.of(
            "atlantis", f"{file} is not YAML: {' '.join(str(error).split())}"
        ) from None
    except (AttributeError, KeyError, TypeError):
        raise Failure.of(
            "atlantis", f"{file} must have a list of projects, each with a dir."
        ) from None
