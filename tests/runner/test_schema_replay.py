"""`tofu show` with a replayed schema says what it says with the provider itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from takosumi.runner.sandbox import Sandbox
from takosumi.runner.supervisor.folder import Job, JobFolder, Step
from takosumi.runner.tofu.schema_replay import MOUNT, SchemaReplay, narrowed
from tests.support import programs
from tests.support.programs import eventually
from tests.support.repository import block, output

SOURCE = "registry.opentofu.org/hashicorp/local"
MODULE = (
    block('resource "local_sensitive_file" "it"', filename='"it"', content='"secret"')
    + block('data "local_file" "it"', filename='"main.tf"')
    + output("there", 'provider::local::direxists("/")')
    + block("terraform", block("required_providers", local='{ source = "hashicorp/local" }'))
)
WORDS = {b"local_sensitive_file", b"local_file"}


@pytest.fixture
def show(tmp_path, mirror):
    """The output of `tofu show`. Without `provider`, only a replay can give it a schema."""
    box, folder = Sandbox(programs.tofu(), programs.bubblewrap()), JobFolder(tmp_path / "job")
    (work := tmp_path / "work").mkdir()
    (work / "main.tf").write_text(MODULE)
    programs.by_hand(work, mirror, "init")
    programs.by_hand(work, mirror, "plan", "-out=plan")
    package = programs.provider_package("local", "2.9.0")
    link = work / ".terraform/providers" / SOURCE / "2.9.0" / box.tofu.platform

    def run(words, *, provider, program=None):
        program = program or next(package.iterdir())
        folder.create()
        link.unlink()
        link.symlink_to("/takosumi/local")
        with SchemaReplay(box, folder.path / "schemas", {SOURCE: program}, {}, words) as replay:
            if program.parent == package:
                eventually(replay.environment_file.exists)
            mounts = {MOUNT: replay.sockets} | ({"local": package} if provider else {})
            argv = [box.tofu_program, "show", "-json", "plan"]
            step = Step(
                box.command(work, argv, read_only=mounts),
                "shown",
                False,
                str(replay.environment_file),
            )
            folder.describe(Job([step], False, 600, 0, 1 << 20))
            folder.start()
            assert eventually(folder.exit).code == 0, folder.events_file.read_text()
        return (folder.path / "shown").read_text()

    run.by_hand = programs.by_hand(work, mirror, "show", "-json", "plan")
    return run


def test_the_plan_is_shown_byte_for_byte_without_its_provider(show):
    assert show(WORDS, provider=False) == show.by_hand


def test_the_provider_itself_is_asked_if_the_replay_lacks_a_type_or_never_comes(show, tmp_path):
    assert show({b"local_file"}, provider=True) == show.by_hand
    (broken := tmp_path / "package" / "provider").parent.mkdir()
    for script in ("exit 1", "sleep 999", "ln -s /dev/null /tmp/it; echo '1|6|unix|/tmp/it|grpc'"):
        broken.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        broken.chmod(0o755)
        assert show(WORDS, provider=True, program=broken) == show.by_hand


def field(number, content):
    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    return varint(number << 3 | 2) + varint(len(content)) + content


@given(st.lists(st.tuples(st.integers(1, 40), st.sampled_from([b"a", b"ab"]), st.integers(0, 400))))
def test_only_whole_types_that_are_not_named_are_left_out(parts):
    fields = [
        (n, key, field(n, field(1, key) + field(2, b"\xff" * size))) for n, key, size in parts
    ]
    kept = [raw for number, key, raw in fields if number not in (2, 3, 8) or key == b"a"]
    whole = b"".join(raw for _, _, raw in fields)
    assert narrowed(whole, {b"a"}) == b"".join(kept)
    if whole:
        with pytest.raises(ValueError, match=r"whole message|does not end"):
            narrowed(whole[:-1], {b"a"})
