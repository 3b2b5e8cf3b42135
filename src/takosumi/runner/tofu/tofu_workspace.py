"""Giving terraform.workspace a Capsule's value.

The backend that keeps a Run's state safe has only the default workspace. So the Run's own copy of
the code gets the name in place of each reference, on the same line.
"""

import re

from takosumi.base.errors import Failure
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.scan.outline import syntax_tree
from takosumi.runner.tofu.literals import quote
from takosumi.runner.tofu.workdir import Workdir
from takosumi.runner.tree import configuration_files
from takosumi.schemas import codec

REFERENCE = re.compile(rb"(?<![\w])(terraform|tofu)\s*\.\s*workspace(?![\w-])")
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_OPEN, _CLOSE = b"a = <<TAKOSUMI\n", b"\nTAKOSUMI\n"


def _in_native(source: bytes, name: str) -> bytes:
    root = syntax_tree(source)
    if root.has_error:
        raise ValueError

    def value(found: re.Match[bytes]) -> bytes:
        word = root.descendant_for_byte_range(*found.span(1))
        is_reference = word and word.parent and word.parent.type == "variable_expr"
        if not (word and is_reference and word.byte_range == found.span(1)):
            return found[0]  # text, a comment, or part of a longer name
        lines = b"\n" * found[0].count(b"\n")
        return b"(%b%b)" % (quote(name).encode(), lines) if lines else quote(name).encode()

    return REFERENCE.sub(value, source)


def with_name(source: bytes, name: str, *, is_json: bool) -> bytes:
    def template(found: re.Match[bytes]) -> bytes:
        text = codec.loads(found[0]).encode()
        if not REFERENCE.search(text):
            return found[0]
        return codec.dumps(
            _in_native(_OPEN + text + _CLOSE, name)[len(_OPEN) : -len(_CLOSE)].decode()
        )

    return _JSON_STRING.sub(template, source) if is_json else _in_native(source, name)


def select(workdir: Workdir, graph: ModuleGraph, name: str) -> None:
    for folder in graph.scans:
        place = workdir.source / folder
        for file in configuration_files(path.name for path in place.iterdir() if path.is_file()):
            if REFERENCE.search(source := (place / file).read_bytes()):
                try:
                    text = with_name(source, name, is_json=file.endswith(".json"))
                except ValueError:
                    raise Failure.of(
                        "tofu_workspace_unreadable",
                        f"{folder}/{file} cannot be read in full, to set terraform.workspace.",
                        "Read it into a local value in a file of its own.",
                    ) from None
                workdir.write(f"{workdir.source_name}/{folder}/{file}", text)
