"""Records this version as a release: `python -m tests.promises.record`."""

import json
import shutil
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

from takosumi.schemas import codec
from tests.promises import installation, shown, surface
from tests.promises.releases import FOLDER, ROOT
from tests.support import programs
from tests.support.server import Server

SCRATCH = Path("/tmp/takosumi-release")  # it ends up in the Sources' addresses


def one_entry_a_line(value, depth=3):
    """Far shorter than indented JSON, and a diff still names what changed."""
    if not (depth and isinstance(value, dict) and value):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    lines = (f"{json.dumps(key)}:{one_entry_a_line(v, depth - 1)}" for key, v in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _pack(target, server, facts, *others):
    shutil.rmtree(server.data / "cache")
    (SCRATCH / "facts.json").write_bytes(codec.dumps(facts))
    with tarfile.open(target, "w:xz") as archive:
        for path in (server.data, *others, SCRATCH / "facts.json"):
            archive.add(path, path.name, filter=_without_owner)


def record_data(release):
    server = Server(SCRATCH / "server", programs.build_mirror(SCRATCH / "mirror")).start()
    try:
        api, waiting, queued = installation.fill(server, SCRATCH)
        server.command("admin", "backup", SCRATCH / "backup.tar").check_returncode()
        facts = {"token": api.token, "planId": waiting.id, "queuedId": queued.id}
        facts["answers"] = installation.read(api)
        facts |= {"opentofu": programs.tofu().version, "platform": programs.tofu().platform}
    finally:
        server.stop()
    _pack(release / "installation.tar.xz", server, facts, SCRATCH / "backup.tar")


def record_job_folder(release):
    server = Server(SCRATCH / "stopped", programs.build_mirror(SCRATCH / "mirror")).start()
    try:
        api, run = installation.leave_an_apply(server, SCRATCH)
    finally:
        server.close()
    _pack(release / "job-folder.tar.xz", server, {"token": api.token, "runId": run.id})


def record_shown(release):
    (release / "shown.json").write_text(one_entry_a_line(shown.in_docs(ROOT)) + "\n", "utf-8")


def main():
    release = FOLDER / version("takosumi")
    if release.exists():
        sys.exit(f"{release.name} is recorded, and a record never changes. Raise the version.")
    SCRATCH.mkdir()
    try:
        draft = SCRATCH / "record"
        draft.mkdir()
        record_data(draft)
        record_job_folder(draft)
        record_shown(draft)
        for name, document in surface.current().items():
            text = one_entry_a_line(document, 3 if name == "openapi" else 2)
            (draft / f"{name}.json").write_text(text + "\n", "utf-8")
        shutil.copytree(draft, release)
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
