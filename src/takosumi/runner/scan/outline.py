"""What OpenTofu's scan leaves out, located in the source text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from takosumi.base.errors import Failure
from takosumi.runner.tofu import places
from takosumi.runner.tree import configuration_files
from takosumi.schemas import codec
from takosumi.schemas.common import Wire

_HCL = Language(tree_sitter_hcl.language())
_LABELS = dict.fromkeys(["provider", "backend", "module", "variable", "check"], 1)
_LABELS |= {"data": 2, "resource": 2}
_OVERRIDE = re.compile(r"(.*_)?override\.(tf|tofu)(\.json)?")
_NESTED = {
    *_LABELS,
    "terraform",
    "cloud",
    "encryption",
    "state",
    "plan",
    "workspaces",
    "required_providers",
}


@dataclass
class Block:
    """An attribute's value is its source text in HCL, and its JSON text in JSON."""

    type: str
    labels: list[str]
    attributes: dict[str, str] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)
    spans: dict[str, Node] = field(default_factory=dict)  # HCL only: each whole attribute
    broken: bool = False
    extent: tuple[int, int] = (0, 0)  # HCL only

    def children(self, *types: str) -> list["Block"]:
        return [block for block in self.blocks if block.type in types]

    def literal(self, name: str) -> Any:
        """None unless it is a plain string, number or boolean."""
        try:
            return codec.loads(self.attributes.get(name, "null"))
        except ValueError:
            return None


def _hcl_block(source: bytes, node: Node, block: Block) -> Block:
    def text(node: Node) -> str:
        return source[node.start_byte : node.end_byte].decode(errors="replace")

    for child in node.named_children:
        if child.type in ("body", "ERROR"):
            _hcl_block(source, child, block)
        elif child.type == "attribute":
            name, value = text(child.children[0]), child.children[-1]
            block.attributes[name], block.spans[name] = text(value), child
        elif child.type == "block":
            head = [n for n in child.named_children if n.type in ("identifier", "string_lit")]
            kind, *labels = (text(word).strip('"') for word in head)
            block.blocks.append(
                _hcl_block(source, child, Block(kind, labels, extent=child.byte_range))
            )
    return block


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if type(item) is dict]


def _json_blocks(kind: str, value: Any, labels: list[str]) -> Iterator[Block]:
    for body in _objects(value):
        if len(labels) < _LABELS.get(kind, 0):
            for label, inner in body.items():
                yield from _json_blocks(kind, inner, [*labels, label])
            continue
        block = Block(kind, labels, {key: codec.dumps(v).decode() for key, v in body.items()})
        block.blocks = [b for k in body if k in _NESTED for b in _json_blocks(k, body[k], [])]
        yield block


def syntax_tree(source: bytes) -> Node:
    # The grammar loses the rest of a file at `1e3`, so it is shown a number of the same length.
    plain = re.sub(rb"\b\d+[eE][+-]?\d+\b", lambda number: b"0" * len(number[0]), source)
    return Parser(_HCL).parse(plain).root_node


def parse(source: bytes, *, is_json: bool = False) -> Block:
    if is_json:
        document = codec.loads(source.decode("utf-8-sig"))
        return next(_json_blocks("", document, []), Block("", []))
    root = syntax_tree(source)
    return _hcl_block(source, root, Block("", [], broken=root.has_error))


def documents(folder: Path) -> Iterator[tuple[Path, Block]]:
    """Overrides last, as OpenTofu merges them."""
    names = configuration_files(path.name for path in folder.iterdir() if path.is_file())
    for name in sorted(names, key=lambda name: bool(_OVERRIDE.fullmatch(name))):
        try:
            yield folder / name, parse((folder / name).read_bytes(), is_json=name.endswith(".json"))
        except ValueError as error:
            message = f"{folder / name} is not UTF-8 JSON: {error}"
            raise Failure.of("opentofu_configuration_invalid", message) from None


def _newer_syntax(file: Block) -> Iterator[tuple[str, Block, str | None]]:
    """What came with OpenTofu 1.12: its name, and the block or its attribute."""
    yield from (("a language block", block, None) for block in file.children("language"))
    for block in file.children("variable", "import"):
        name = "const" if block.type == "variable" else "identity"
        if name in block.attributes:
            yield f"`{name}`", block, name
    for block in (
        b for resource in file.children("resource") for b in resource.children("lifecycle")
    ):
        if "destroy" in block.attributes:
            yield "`destroy` in a resource's lifecycle", block, "destroy"
        if re.search(r"\b(var|local)\.", block.attributes.get("prevent_destroy", "")):
            yield "a variable in `prevent_destroy`", block, "prevent_destroy"


def for_scanning(source: bytes, *, is_json: bool) -> bytes:
    """The same text on the same lines, without what needs a Run's variables or OpenTofu 1.12."""
    if is_json:
        source = re.sub(rb'"const"(\s*:\s*)(true|false)', rb'"//"\1""', source)
        return re.sub(rb'("for_each"\s*:\s*)"(?:[^"\\]|\\.)*"', rb'\1"${{}}"', source)
    file = parse(source)
    edits = [
        (block.spans[name].byte_range if name else block.extent, b'id = "-"' * (name == "identity"))
        for _, block, name in _newer_syntax(file)
    ]
    each = (block.spans.get("for_each") for block in file.children("provider"))
    edits += [(attribute.byte_range, b"for_each = {}") for attribute in each if attribute]
    for (start, end), text in sorted(edits, reverse=True):
        source = source[:start] + text + b"\n" * source.count(b"\n", start, end) + source[end:]
    return source


def literal_settings(backend: Block) -> dict[str, Any]:
    """A setting that is computed is `[]`, which is no name of anything."""

    def values(block: Block) -> dict[str, Any]:
        found = {name: block.literal(name) for name in block.attributes}
        return {k: [] if v is None or "${" in str(v) else v for k, v in found.items()}

    return values(backend) | {b.type: values(b) for b in backend.children("workspaces")}


def backend_block(files: Iterable[Block]) -> Block | None:
    found = [
        b for f in files for t in f.children("terraform") for b in t.children("backend", "cloud")
    ]
    return found[-1] if found else None


class Outline(Wire):
    backend: str | None
    backend_settings: dict[str, Any]  # those that say where the state is
    needs_1_12: str | None  # for what
    encrypts: bool
    enforces_encryption: bool
    lists_files: bool  # `fileset` passes over a folder that it cannot read
    provider_blocks: dict[str, list[str]]  # `aws.east`: the arguments that its block sets
    required_versions: list[str]
    # As declared. The scan shows `type = any` as no type, and no default of an `optional`.
    variable_types: dict[str, str]


def read_outline(folder: Path) -> Outline:
    """For a module that OpenTofu has accepted."""
    module, lists_files = Block("", []), False
    required: list[str] = []
    overriding: list[str] = []
    for path, file in documents(folder):
        module.blocks += file.blocks
        literals = (block.literal("required_version") for block in file.children("terraform"))
        constraints = [literal for literal in literals if isinstance(literal, str)]
        if _OVERRIDE.fullmatch(path.name):
            overriding = constraints or overriding
        else:
            required += constraints
        lists_files |= b"fileset" in path.read_bytes()
    settings = Block("", [], blocks=[b for t in module.children("terraform") for b in t.blocks])
    backend = backend_block([module])
    for block in (
        b for top in module.children("language") for b in top.children("compatible_with")
    ):
        required += [text] if isinstance(text := block.literal("opentofu"), str) else []
    encryption = settings.children("encryption")
    targets = [target for block in encryption for target in block.children("state", "plan")]
    providers: dict[str, list[str]] = {}
    for block in module.children("provider"):
        label = ".".join(filter(None, [*block.labels, block.literal("alias")]))
        names = [*block.attributes, *(inner.type for inner in block.blocks)]
        providers.setdefault(label, []).extend(names)
    return Outline(
        backend=backend and (*backend.labels, backend.type)[0],
        backend_settings=places.naming(literal_settings(backend)) if backend else {},
        needs_1_12=next((what for what, _, _ in _newer_syntax(module)), None),
        encrypts=bool(encryption),
        enforces_encryption=any(t.literal("enforced") in (True, "true") for t in targets),
        lists_files=lists_files,
        provider_blocks=providers,
        required_versions=overriding or required,
        variable_types={
            name: str(block.literal("type") or block.attributes["type"])
            for block in module.children("variable")
            if "type" in block.attributes
            for name in block.labels
        },
    )
