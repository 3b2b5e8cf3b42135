"""The small readers and writers, against the kernel or against their own inverse."""

import json
import os
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.base import files
from takosumi.base.settings import Limits
from takosumi.runner import archive
from takosumi.runner.scan.calls import Call, Target, read_calls, repoint
from takosumi.runner.tofu.lockfile import read_lock, write_lock
from takosumi.runner.tree import Tree
from takosumi.schemas.provider_lock import Pin

FOLDERS = ["a", "a/a", "b"]
routes = st.lists(st.sampled_from(["a", "b", "x", "y", "..", "."]), min_size=1, max_size=4).map(
    "/".join
)


@settings(max_examples=120)
@given(
    st.dictionaries(st.sampled_from(["x", "y", "a/x", "a/y", "a/a/x", "b/y"]), routes),
    st.lists(routes, min_size=8, max_size=8),
    st.sampled_from([".", "a", "b/a"]),
)
def test_a_path_resolves_as_the_kernel_resolves_it(links, paths, subtree):
    tree = Tree(root=subtree, modules={}, links=links, obstacles={})
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve() / "deep/down/clone" / subtree
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True)
        for link, target in links.items():
            (root / link).symlink_to(target)

        for path in [*links, *paths]:
            if not os.path.exists(f"{root}/{path}"):  # noqa: PTH110
                assert tree.resolve(path) is None or not (root / tree.resolve(path)).is_symlink()
                continue
            real = Path(os.path.realpath(f"{root}/{path}"))
            inside = str(real.relative_to(root)) if real.is_relative_to(root) else None
            assert tree.resolve(path) == inside


names = st.sampled_from(["a", "b", "東京 -x", "n" * 120, os.fsdecode(b"caf\xe9")])
leaves = st.tuples(st.binary(max_size=20), st.sampled_from([0o600, 0o644, 0o755])) | routes
folders = st.dictionaries(
    names, st.recursive(leaves, lambda inner: st.dictionaries(names, inner), max_leaves=6)
)


def lay_out(root, content):
    """A dict is a folder, a text is a link, and a pair is a file with its mode."""
    root.mkdir(parents=True, exist_ok=True)
    before = read_back(root)
    for name in before.keys() | content.keys():
        old, new, path = before.get(name), content.get(name), root / name
        if old != new and not (isinstance(old, dict) and isinstance(new, dict)):
            files.remove(path)
        if isinstance(new, dict):
            lay_out(path, new)
        elif isinstance(new, str) and new != old:
            path.symlink_to(new)
        elif new and new != old:
            path.write_bytes(new[0])
            path.chmod(new[1])


def read_back(path):
    if path.is_symlink():
        return os.readlink(path)  # noqa: PTH115
    if path.is_dir():
        return {child.name: read_back(child) for child in path.iterdir()}
    return path.read_bytes(), stat.S_IMODE(path.stat().st_mode)


@settings(max_examples=60)
@given(folders, folders)
@pytest.mark.slow
def test_an_archive_and_its_changes_give_the_folder_back(before, after):
    with tempfile.TemporaryDirectory() as name:
        plan, apply, whole, changes = (Path(name, part) for part in "pawc")
        lay_out(plan / "top", before)
        archive.pack(plan, dict(archive.walk(plan)), whole, Limits(), exact_modes=True)
        untouched = archive.listing(plan)
        lay_out(plan / "top", after)
        archive.pack_changes(plan, untouched, changes, Limits())

        for packed, expected in ((whole, before), (changes, after)):
            with packed.open("rb") as stream:
                archive.unpack(stream, apply)
            assert read_back(apply) == {"top": expected}


pins = st.builds(
    lambda numbers, hashes: Pin(version="{}.{}.{}{}".format(*numbers), hashes=hashes),
    st.tuples(*[st.integers(0, 200)] * 3, st.sampled_from(["", "-beta.1", "+build"])),
    st.lists(st.text("abAB09+/=", min_size=1).map("h1:{}".format), max_size=3),
)
sources = st.sampled_from(["registry.opentofu.org/a/b", "r.example:8443/a-b/c", "x.test/q/r"])
saved_as = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]))


@settings(max_examples=50)
@given(st.dictionaries(sources, pins), saved_as)
def test_a_lock_file_reads_back_however_it_was_saved(lock, saved):
    mark, line_end = saved
    text = mark + ("# maintained by tofu init\n" + write_lock(lock).decode()).replace(
        "\n", line_end
    )

    assert read_lock(text.encode()) == lock


COPY = Target("./copy", "acme/net/any", "~> 1.0")
BYSTANDERS = [
    "",
    '# module "m" { source = "acme/old/any" } é\n',
    '/* version = "9" */\n',
    'locals {\n  doc = <<-EOT\n  module "m" {\n    source = "acme/doc/any"\n  }\n  EOT\n}\n',
    'module "other" {\n  source  = "acme/other/any"\n  version = "3"\n}\n',
    'module "short" { source = "./short" }\n',
    "locals {\n  big = 1e3\n}\n",
]
ARGUMENTS = [
    "count = 2",
    'tags = { source = "x", version = "y" }',
    "# version = 1",
    'note = "東京"',
]


@settings(max_examples=80)
@given(
    st.lists(st.sampled_from(BYSTANDERS), min_size=2, max_size=2, unique=True),
    st.permutations([*ARGUMENTS, 'source  = "acme/net/any" # pinned', 'version = "~> 1.0"']),
    st.sampled_from(['"m"', "m"]),
    st.sampled_from(["  ", "\t", ""]),
    saved_as,
)
def test_repointing_a_call_changes_its_source_and_nothing_else(around, lines, label, indent, saved):
    def text(lines):
        call = f"module {label} {{\n" + "".join(f"{indent}{line}\n" for line in lines) + "}\n"
        return (saved[0] + call.join(around).replace("\n", saved[1])).encode()

    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "main.tf")
        path.write_bytes(text(lines))

        assert Call("m", "acme/net/any", "~> 1.0") in read_calls(path.parent, lambda _: None)
        edits = repoint(path.parent, {"m": COPY})

    kept = [line for line in lines if not line.startswith("version")]
    assert edits == {
        path: text([line.replace('"acme/net/any"', f'"./copy" # {COPY.note}') for line in kept])
    }


def test_repointing_json_keeps_every_digit_and_the_line_ends(tmp_path):
    before = '{"module": [{"m": {"source": "a/b/c", "version": "1", "n": 0.12345678901234567890}}]}'
    (tmp_path / "main.tf.json").write_bytes(f"{before}\r\n".encode())

    (after,) = repoint(tmp_path, {"m": COPY}).values()

    expected = {
        "module": [{"m": {"//": COPY.note, "source": "./copy", "n": "0.12345678901234567890"}}]
    }
    assert json.loads(after, parse_float=str) == expected
    assert after.count(b"\n") == after.count(b"\r\n")
