"""From root modules to stacks: one for each state, with its name and variable files."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from takosumi.runner.estate import atlantis
from takosumi.runner.estate.old_backend import Pulled
from takosumi.runner.estate.roots import Clone, Module
from takosumi.runner.scan.outline import parse

VAR_FILE = re.compile(r"\.tfvars(\.json)?$")
_BACKEND_FILE = re.compile(
    r"\.(tf)?backend$|(^|/)[^/]*backend[^/]*(/[^/]+)?\.(hcl|conf|config|cfg|tfvars)$"
)
_SYNONYMS = {
    **dict.fromkeys(("prod", "production", "prd"), "production"),
    **dict.fromkeys(("stg", "stage", "staging"), "staging"),
    **dict.fromkeys(("dev", "development"), "development"),
    **{
        word: word
        for word in ("test", "qa", "uat", "sandbox", "preprod", "nonprod", "integration", "demo")
    },
}
_ENVIRONMENT_FOLDERS = {"env", "envs", "environment", "environments"}
_PLAIN_FOLDERS = {
    *_ENVIRONMENT_FOLDERS,
    "terraform",
    "tofu",
    "opentofu",
    "infra",
    "infrastructure",
    "iac",
    "live",
    "stacks",
    "projects",
    "tf",
}
_GENERIC = {
    "common",
    "shared",
    "global",
    "globals",
    "default",
    "defaults",
    "base",
    "all",
    "values",
    "variables",
    "vars",
    "terraform",
}
_FILLERS = {
    *_ENVIRONMENT_FOLDERS,
    "tfvars",
    "json",
    "backend",
    "backends",
    "tfbackend",
    "hcl",
    "conf",
    "config",
    "configs",
    "cfg",
    "auto",
    "s3",
    "gcs",
    "azurerm",
    "vars",
    "variables",
    "data",
    "workspaces",
}


@dataclass
class Stack:
    root: Module
    variant: str | None = None  # what tells it from the root's others, besides the workspace
    backend_config: list[str] = field(default_factory=list)
    workspace: str | None = None  # None until the backend has been asked
    var_files: list[str] | None = None  # None unless something states them
    name: str = ""
    environment: str = ""
    pulled: Pulled | None = None
    problem: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name}@{self.environment}"


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def meanings(text: str) -> set[str]:
    return {_SYNONYMS.get(word, word) for word in _words(text)}


def _telling(name: str) -> list[str]:
    """The words of a file's path that say whom it is for."""
    return [word for word in _words(name) if word not in _FILLERS | _GENERIC]


def sets(root: Module, name: str) -> set[str]:
    try:
        return {
            *parse((root.folder / name).read_bytes(), is_json=name.endswith(".json")).attributes
        }
    except (OSError, ValueError):
        return set()


def is_for(name: str, stack: Stack) -> bool:
    known = meanings(f"{stack.root.path} {stack.variant or ''} {stack.workspace or ''}")
    return {_SYNONYMS.get(word, word) for word in _telling(name)} <= known


def candidates(clone: Clone, root: Module) -> list[str]:
    near = (name for name in clone.files_near(root, VAR_FILE) if not _BACKEND_FILE.search(name))
    return [name for name in near if sets(root, name) & root.variables.keys()]


def likely_var_files(clone: Clone, stack: Stack) -> list[str]:
    """The general ones first, so that the particular ones win."""
    if stack.var_files is not None:
        return stack.var_files
    found = candidates(clone, stack.root)
    fitting = [
        name for name in found if is_for(name, stack) and not re.search("example|sample", name)
    ]
    own = [
        name
        for name in found
        if not name.startswith("../") and not re.search("example|sample", name)
    ]
    if stack.workspace not in (None, "default"):  # default.tfvars is the default workspace's
        fitting = [name for name in fitting if posixpath.basename(name) != "default.tfvars"]
    elif len(own) == 1 and own[0] not in fitting and not stack.variant:
        fitting += own
    return sorted(fitting, key=lambda name: len(_telling(name)))


def _variants(clone: Clone, root: Module) -> Iterator[Stack]:
    """A backend block may be completed by a file, or by variables."""
    block = root.backend
    files = (
        [name for name in clone.files_near(root, _BACKEND_FILE) if sets(root, name)]
        if block
        else []
    )
    plain = Stack(root)
    # One that lies above is this root's if it names no other.
    others = (
        {word for path in clone.modules for word in _words(path)}
        - meanings(root.path)
        - {*_words(root.path), *_SYNONYMS}
    )
    files = [name for name in files if not name.startswith("../") or not {*_telling(name)} & others]
    if {*_SYNONYMS} & {*_words(root.path)}:
        files = [
            name for name in files if is_for(name, plain) or not {*_telling(name)} & {*_SYNONYMS}
        ]
    general = [name for name in files if is_for(name, plain)]
    particular = [name for name in files if name not in general]
    if particular:
        own = {*_words(root.path)}
        for name in particular:
            yield Stack(root, "-".join(w for w in _telling(name) if w not in own), [*general, name])
        return
    is_computed = block and any(re.search(r"\b(var|local)\.", v) for v in block.attributes.values())
    named = {
        "-".join(_telling(name)) for name in candidates(clone, root) if not is_for(name, plain)
    }
    for variant in sorted(named) if is_computed and named else [""]:
        yield Stack(root, variant or None, general)


def find(clone: Clone, below: str) -> list[Stack]:
    projects = [it for it in atlantis.projects(clone.top) if it.path in clone.modules]
    found = []
    for it in (it for it in projects if below in (".", it.path) or it.path.startswith(f"{below}/")):
        root = clone.modules[it.path]
        usual = [name for name in [f"env/{it.workspace}.tfvars"] if (root.folder / name).is_file()]
        shares = (
            sum((other.path, other.workspace) == (it.path, it.workspace) for other in projects) > 1
        )
        variant = (
            "-".join(w for w in _words(it.name or "") if w not in _words(it.path))
            if shares
            else None
        )
        var_files = [*usual, *it.var_files] or None
        found.append(Stack(root, variant, it.backend_config, it.workspace, var_files))
    listed = {it.path for it in projects}
    return found + [
        it
        for root in clone.roots(below)
        if root.path not in listed
        for it in _variants(clone, root)
    ]


def _slug(words: list[str]) -> str:
    return "-".join(dict.fromkeys(word for text in words for word in _words(text)))[:128]


def named_environments(text: str) -> set[str]:
    """Those that its words name, each in its usual spelling."""
    return {_SYNONYMS[word] for word in _words(text) if word in _SYNONYMS}


def environment_of(steps: list[str], own: list[str]) -> str:
    """A folder, file or workspace that is named for one, or else has one in its name."""
    whole = [it for it in (*steps, *own) if it.lower() in _SYNONYMS]
    whole += [step for above, step in pairwise(steps) if above in _ENVIRONMENT_FOLDERS]
    inner = [word for it in (*own, *steps[::-1]) for word in _words(it) if word in _SYNONYMS]
    return (whole or inner or own or ["production"])[0]


def give_names(stacks: list[Stack], repository: str) -> None:
    for stack in stacks:
        steps = [] if stack.root.path == "." else stack.root.path.split("/")
        own = [it for it in (stack.variant, stack.workspace) if it and it != "default"]
        stack.environment = environment = environment_of(steps, own)
        folders = [it for it in steps if it != environment and it.lower() not in _PLAIN_FOLDERS]
        words = _words(
            " ".join([*(folders or [repository]), *(it for it in own if it != environment)])
        )
        stack.name = _slug([word for word in words if word != environment]) or "stack"
    for is_last_resort in (False, True):
        counts, seen = Counter(stack.label for stack in stacks), Counter[str]()
        for stack in (stack for stack in stacks if counts[stack.label] > 1):
            seen[stack.label] += 1
            longer = _slug([stack.root.path, stack.variant or "", stack.workspace or ""])
            stack.name = (
                f"{stack.name}-{seen[stack.label]}"
                if is_last_resort
                else longer.removesuffix("-default") or stack.name
            )
