"""A working tree that is sent as a difference gives the archive that all its files would."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.base.settings import Limits
from takosumi.runner import archive, packed, tree_difference, working_copy
from tests.runner.test_properties import lay_out
from tests.support.repository import Repository

names = st.sampled_from(["a", "b", "main.tf", ".opentofu-version", "é" * 60])
leaves = st.tuples(
    st.sampled_from([b"", b"1.9.0", b"x" * 600]), st.sampled_from([0o644, 0o755])
) | st.sampled_from(["a", "b/a", "../b", "a/../b", "é" * 60])
folders = st.dictionaries(
    names,
    st.recursive(leaves, lambda inner: st.dictionaries(names, inner, max_size=3), max_leaves=6),
)


def whole(top, target):
    copy = target.with_suffix(".files")
    tree = working_copy.copy_tree(top, copy, Limits())
    kept = [name for name, _ in archive.walk(copy) if name not in tree.obstacles]
    archive.pack(copy, kept, target, Limits())
    return tree


@settings(max_examples=60)
@given(folders, folders)
@pytest.mark.slow
def test_a_difference_gives_the_same_archive_and_index_as_the_whole_tree(before, changes):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        base, upload, expected, made = (scratch / part for part in "buem")
        top = Repository(scratch / "clone").path / "top"
        lay_out(top, before)
        base_tree = whole(top, base)
        lay_out(top, before | changes)
        with base.open("rb") as stream:
            tree_difference.pack(top, packed.digests(stream), upload, Limits())

        assert working_copy.combine(base, base_tree, upload, made, Limits()) == whole(top, expected)
        assert made.read_bytes() == expected.read_bytes()
