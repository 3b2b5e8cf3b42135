"""Starting and signalling a command, inside bubblewrap or not."""

import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

ERRORED_STATE = "errored.tfstate"  # where OpenTofu leaves a state that it cannot save
_NICE = 15
_PROVIDERS = ("terraform-prov", "opentofu-prov")  # the kernel cuts a name short


@dataclass(frozen=True)
class Command:
    argv: list[str]
    cwd: str
    env: dict[str, str]
    bubblewrap: list[str] = field(default_factory=list)  # the program and its options, if any
    folders: list[str] = field(default_factory=list)  # for scratch files, made when it starts


def expendable(command: Command) -> Command:
    """If memory runs out, the kernel takes it before any command that a Run needs."""
    script = '{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$@"'
    return replace(command, argv=["/bin/sh", "-c", script, "sh", *command.argv])


def _make_folder(path: Path) -> None:
    """An earlier command may have left a link here, and bubblewrap would mount where it leads."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()


def status_file(process_file: Path) -> Path:
    """bubblewrap holds a lock on it while it runs, and keeps it from the command."""
    return process_file.with_name("status")


def _confine(limits: Mapping[int, int]) -> None:
    for kind, most in limits.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard < 0 else min(most, hard),) * 2)
    with suppress(OSError):  # if memory runs out all the same, the kernel takes a Run first
        Path("/proc/self/oom_score_adj").write_text("500")


def spawn(
    command: Command,
    stdout: IO[Any],
    stderr: IO[Any],
    process_file: Path,
    *,
    limits: Mapping[int, int] | None = None,
    holding: int | None = None,
) -> subprocess.Popen[bytes]:
    """`process_file` gets the pid to signal. bubblewrap passes no signal on to its child.

    The sandbox keeps the descriptor `holding` open for as long as it lives.
    """
    common: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": stdout,
        "stderr": stderr,
        "start_new_session": True,
        "preexec_fn": partial(_confine, limits) if limits else None,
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
        options += ["--chdir", command.cwd, *(["--sync-fd", str(holding)] if holding else [])]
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
            passed = (*given, holding) if holding else given
            return subprocess.Popen([*argv, *command.argv], env={}, pass_fds=passed, **common)


def wait(child: subprocess.Popen[bytes]) -> None:
    """A child that was killed leaves orphans: providers, or a sandbox that is half set up."""
    if child.wait() < 0:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def _first_pid(process_file: Path) -> int | None:
    """Of the sandbox's init, or without a sandbox of the command itself."""
    with suppress(OSError, ValueError):
        return int(json.loads(process_file.read_bytes())["child-pid"])
    return None


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (thread / "children").read_text().split())
    return found


def _status(pid: int) -> dict[str, list[str]]:
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
        return {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}
    return {}


def _is_init(pid: int) -> bool:
    """A sandbox of format 1 has none: its command is the first process."""
    status = _status(pid)
    return status.get("NSpid", [])[1:][-1:] == ["1"] and status.get("Name") != ["tofu"]


def command_pid(process_file: Path) -> int | None:
    """None before the sandbox's init has started it, and after its end."""
    first = _first_pid(process_file)
    if first is None or not _is_init(first):
        return first
    return next(
        (pid for pid in _children(first) if _status(pid).get("NSpid", [])[-1:] == ["2"]), None
    )


@dataclass(frozen=True)
class Member:
    pid: int
    memory: int  # what no file backs
    holds_state: bool  # the command or one of its providers


def members(process_file: Path) -> list[Member]:
    """All that runs in the sandbox but its init. Empty where there is no /proc."""
    first, command, found = _first_pid(process_file), command_pid(process_file), []
    pending = [(first, 0)] if first else []
    while pending:
        pid, parent = pending.pop()
        pending += [(child, pid) for child in _children(pid)]
        if (status := _status(pid)) and (pid != first or pid == command):
            sizes = (status.get(name, ["0"])[0] for name in ("RssAnon", "RssShmem", "VmSwap"))
            is_provider = parent == command and "".join(status["Name"]).startswith(_PROVIDERS)
            found.append(Member(pid, 1024 * sum(map(int, sizes)), pid == command or is_provider))
    return found


def with_its_share(member: Member) -> Member:
    """Forked processes share pages. Counting each once is slow, so it is done when in doubt."""
    with suppress(OSError):
        rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
        sizes = re.findall(r"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+)", rollup, re.MULTILINE)
        if len(sizes) == 3:
            return replace(member, memory=1024 * sum(map(int, sizes)))
    return member


def send(process_file: Path, number: signal.Signals) -> bool:
    """Only for a command known to be alive. False if its pid is not recorded yet."""
    # SIGINT is for OpenTofu alone, which stops its providers in order.
    pid = _first_pid(process_file) if number == signal.SIGKILL else command_pid(process_file)
    if pid is None:
        return False
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
    if number == signal.SIGKILL:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, number)
    return True


def end(child: subprocess.Popen[bytes], process_file: Path) -> None:
    """Not bubblewrap, which a command can outlive. It ends once its sandbox is empty."""
    if child.poll() is None and not send(process_file, signal.SIGKILL):
        with suppress(ProcessLookupError):  # another thread may be waiting for it
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def lower_priority(process_file: Path) -> None:
    """Lower the command's share of a busy processor. Linux may weigh whole sessions instead."""
    with suppress(OSError):
        if pid := _first_pid(process_file):
            os.setpriority(os.PRIO_PGRP, pid, _NICE)
            Path(f"/proc/{pid}/autogroup").write_text(str(_NICE))
