"""Starting and signalling a command, inside bubblewrap or not."""

import fcntl
import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

_NICE = 15


@dataclass(frozen=True)
class Command:
    argv: list[str]
    cwd: str
    env: dict[str, str]
    bubblewrap: list[str] = field(default_factory=list)  # the program and its options, if any
    folders: list[str] = field(default_factory=list)  # made when it starts


def _make_folder(path: Path) -> None:
    """An earlier command may have left a link here, and bubblewrap would mount where it leads."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()


def status_file(process_file: Path) -> Path:
    """bubblewrap holds a lock on it while it runs, and keeps it from the command."""
    return process_file.with_name("status")


def spawn(
    command: Command, stdout: IO[Any], stderr: IO[Any], process_file: Path
) -> subprocess.Popen[bytes]:
    """`process_file` gets the pid to signal. bubblewrap passes no signal on to its child."""
    common: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": stdout,
        "stderr": stderr,
        "start_new_session": True,
    }
    for folder in command.folders:
        _make_folder(Path(folder))
    with process_file.open("w") as info:
        if not command.bubblewrap:
            process = subprocess.Popen(command.argv, cwd=command.cwd, env=command.env, **common)
            with suppress(OSError):
                os.write(info.fileno(), json.dumps({"child-pid": process.pid}).encode())
            return process
        program, *options = command.bubblewrap
        options += ["--chdir", command.cwd]
        for name, value in command.env.items():
            options += ["--setenv", name, value]
        if any("\0" in option for option in options):
            raise ValueError("A NUL byte would start another sandbox option.")
        # Options go through a file: they hold secrets, and anyone can read a command line.
        with (
            tempfile.TemporaryFile(dir=process_file.parent) as arguments,
            status_file(process_file).open("w") as status,
        ):
            fcntl.flock(status, fcntl.LOCK_SH)
            arguments.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            arguments.seek(0)
            given = arguments.fileno(), info.fileno(), status.fileno()
            argv = [program, "--args", str(given[0]), "--info-fd", str(given[1])]
            argv += ["--json-status-fd", str(given[2]), "--"]
            return subprocess.Popen([*argv, *command.argv], env={}, pass_fds=given, **common)


def wait(child: subprocess.Popen[bytes]) -> None:
    """A child that was killed leaves orphans: providers, or a sandbox that is half set up."""
    if child.wait() < 0:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def send(process_file: Path, number: signal.Signals) -> bool:
    """Only for a command known to be alive. False if its pid is not recorded yet."""
    try:
        pid = json.loads(process_file.read_bytes())["child-pid"]
    except (OSError, ValueError):
        return False
    with suppress(ProcessLookupError, PermissionError):
        # SIGINT is for OpenTofu alone, which stops its providers in order.
        os.kill(pid, number)
    if number == signal.SIGKILL:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, number)
    return True


def lower_priority(process_file: Path) -> None:
    """Lower the command's share of a busy processor. Linux may weigh whole sessions instead."""
    with suppress(OSError, ValueError):
        pid = json.loads(process_file.read_bytes())["child-pid"]
        os.setpriority(os.PRIO_PGRP, pid, _NICE)
        Path(f"/proc/{pid}/autogroup").write_text(str(_NICE))
