"""The Python names that the user docs show. Only these are promised."""

import ast
import re

from takosumi import client


def _imports(tree):
    froms = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    found = (f"{node.module}:{alias.name}" for node in froms for alias in node.names)
    return {name for name in found if name.startswith("takosumi.")}


def in_docs(root):
    """What the examples import from Takosumi, and every attribute and keyword that they use."""
    text = "\n".join(p.read_text("utf-8") for p in [root / "README.md", *root.glob("docs/*.md")])
    programs = re.findall(r"(?ms)^```python\n(.*?)^```", text)
    programs += [path.read_text("utf-8") for path in root.glob("examples/**/*.py")]
    trees = list(filter(_imports, map(ast.parse, programs)))
    imports = {name for tree in trees for name in _imports(tree)}
    imports |= {f"takosumi.client:{name}" for name in client.__all__ if f"`{name}`" in text}
    nodes = [node for tree in trees for node in ast.walk(tree)]
    words = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    words |= {node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg}
    for page in root.glob("docs/client.md"):  # the reference shows names outside any program
        words |= set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", page.read_text("utf-8")))))
    return {"imports": sorted(imports), "words": sorted(words)}


def _only(schema, words):
    named = {name: inner for name, inner in schema["properties"].items() if name in words}
    return {"properties": named, "required": [name for name in schema["required"] if name in words]}


def _parameters(takes, words):
    """An argument that is passed by position may change its name, unless that is shown."""
    named, kept = takes["properties"], _only(takes, words)
    places = {inner["const"]: key for key, inner in named.items() if key.startswith("argument ")}
    kept["properties"] |= {place: named[name] for name, place in places.items()}
    kept["required"] = [places.get(name, name) for name in takes["required"]]
    return kept


def narrow(python, shown):
    """A description of the client, as `surface.python` gives it, without what is not shown."""
    words, entries = set(shown["words"]), {}
    for name, entry in python["entries"].items():
        if name.rpartition(".")[2] in words or name == "takosumi.client.Client.__init__":
            entries[name] = entry and entry | {"takes": _parameters(entry["takes"], words)}
    models = {n: _only(model, words) | {"type": "model"} for n, model in python["$defs"].items()}
    return {"entries": entries, "$defs": models}
