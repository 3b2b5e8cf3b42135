"""What OpenTofu's scan leaves out, located in the source text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from takosumi.runner.tree import configuration_files
from takosumi.schemas import codec
from takosumi.schemas.common import Wire

_HCL = Language(tree_sitter_hcl.language())
_LABELS = {"provider": 1, "backend": 1, "module": 1, "variable": 1}
_OVERRIDE = re.compile(r"(.*_)?override\.(tf|tofu)(\.json)?")
_NESTED = {*_LABELS, "terraform", "cloud", "encryption", "state", "plan"}


@dataclass
class Block:
    """An attribute's value is its source text in HCL, and its JSON text in JSON."""

    type: str
    labels: list[str]
    attributes: dict[str, str] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)
    spans: dict[str, Node] = field(default_factory=dict)  # HCL only: each whole attribute
    broken: bool = False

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
            block.blocks.append(_hcl_block(source, child, Block(kind, labels)))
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


def parse(source: bytes, *, is_json: bool = False) -> Block:
    if is_json:
        document = codec.loads(source.decode("utf-8-sig"))
        return next(_json_blocks("", document, []), Block("", []))
    # The grammar loses the rest of a file at `1e3`, so it is shown a number of the same length.
    plain = re.sub(rb"\b\d+[eE][+-]?\d+\b", lambda number: b"0" * len(number[0]), source)
    root = Parser(_HCL).parse(plain).root_node
    return _hcl_block(source, root, Block("", [], broken=root.has_error))


def without_provider_for_each(source: bytes, *, is_json: bool) -> bytes:
    """The same text, on the same lines, with no provider's `for_each` left to evaluate."""
    if is_json:
        return re.sub(rb'("for_each"\s*:\s*)"(?:[^"\\]|\\.)*"', rb'\1"${{}}"', source)
    for block in reversed(parse(source).children("provider")):
        if attribute := block.spans.get("for_each"):
            start, end = attribute.children[-1].byte_range
            empty = b"{" + b"\n" * source.count(b"\n", start, end) + b"}"
            source = source[:start] + empty + source[end:]
    return source


class Outline(Wire):
    backend: str | None
    encrypts: bool
    enforces_encryption: bool
    lists_files: bool  # `fileset` passes over a folder that it cannot read
    provider_blocks: dict[str, list[str]]  # `aws.east`: the arguments that its block sets
    required_versions: list[str]
    typed_variables: list[str]  # the scan shows `type = any` as it shows no type


def read_outline(folder: Path) -> Outline:
    """For a module that OpenTofu has accepted."""
    module, lists_files = Block("", []), False
    required: list[str] = []
    overriding: list[str] = []
    for name in configuration_files(path.name for path in folder.iterdir() if path.is_file()):
        text = (folder / name).read_bytes()
        file = parse(text, is_json=name.endswith(".json"))
        module.blocks += file.blocks
        literals = (block.literal("required_version") for block in file.children("terraform"))
        constraints = [literal for literal in literals if isinstance(literal, str)]
        if _OVERRIDE.fullmatch(name):
            overriding = constraints or overriding
        else:
            required += constraints
        lists_files |= b"fileset" in text
    settings = Block("", [], blocks=[b for t in module.children("terraform") for b in t.blocks])
    backends = [(*b.labels, b.type)[0] for b in settings.children("backend", "cloud")]
    encryption = settings.children("encryption")
    targets = [target for block in encryption for target in block.children("state", "plan")]
    providers: dict[str, list[str]] = {}
    for block in module.children("provider"):
        label = ".".join(filter(None, [*block.labels, block.literal("alias")]))
        names = [*block.attributes, *(inner.type for inner in block.blocks)]
        providers.setdefault(label, []).extend(names)
    return Outline(
        backend=backends[-1] if backends else None,
        encrypts=bool(encryption),
        enforces_encryption=any(t.literal("enforced") in (True, "true") for t in targets),
        lists_files=lists_files,
        provider_blocks=providers,
        required_versions=overriding or required,
        typed_variables=[
            name for b in module.children("variable") if "type" in b.attributes for name in b.labels
        ],
    )
