"""A clone's folder in place of a Git URL, and the slips that come with one."""

import re
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from takosumi.cli.terminal import Exit, Stop, say

_CODE = (".tf", ".tofu", ".tf.json", ".tofu.json")


def _git(folder: Path, *arguments: str) -> str | None:
    """None if Git is missing or refuses. The server then has the last word."""
    argv = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(argv, cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode(errors="replace")


def source_url(given: str) -> str:
    """A URL as it is, or that of a folder which can be deployed."""
    if "://" in given or not Path(given).expanduser().is_dir():
        if ":" not in given:
            raise Stop(
                f"There is no folder {given}. Give a Git URL or a clone's folder.", Exit.USAGE
            )
        return given
    folder = Path(given).expanduser().resolve()
    if not ((folder / ".git").exists() or (folder / "HEAD").is_file()):  # the second is a bare one
        top = next((parent for parent in folder.parents if (parent / ".git").exists()), None)
        if top is None:
            step = "Only commits are deployed: run `git init` there, and commit the module."
            raise Stop(f"{folder} is not a Git repository. {step}", Exit.USAGE)
        words = shlex.join([str(top), "--module", folder.relative_to(top).as_posix()])
        step = f"Name the repository and the module: takosumi install {words}"
        raise Stop(f"{folder} lies inside a repository. {step}", Exit.USAGE)
    if _git(folder, "rev-list", "--all", "--max-count=1") == "":
        step = "Only commits are deployed: `git add` the module, and `git commit` it."
        raise Stop(f"{folder} has no commit yet. {step}", Exit.USAGE)
    _warn_of_edits(folder)
    return folder.as_uri()


def origin(top: Path) -> tuple[str, str, str]:
    """The URL without its login, the branch that is followed, and the checked-out commit."""

    def ask(*arguments: str) -> str:
        return (_git(top, *arguments) or "").strip()

    if not (commit := ask("rev-parse", "--verify", "HEAD")):
        raise Stop(f"{top} is not a Git repository with a commit. Run this in a clone.", Exit.USAGE)
    branch, remotes = ask("branch", "--show-current"), ask("remote").split()
    remote = ask("config", f"branch.{branch}.remote")
    remote = (
        remote if remote in remotes else "origin" if "origin" in remotes else "".join(remotes[:1])
    )
    url = re.sub(
        r"^(https?://)[^/]*@", r"\1", ask("remote", "get-url", remote) if remote else str(top)
    )
    if "://" not in url and (top / url).is_dir():
        url = (top / url).resolve().as_uri()
    _warn_of_edits(top)
    return (
        url,
        ask("config", f"branch.{branch}.merge").removeprefix("refs/heads/") or branch or "HEAD",
        commit,
    )


def warn_if_working_in(url: str) -> None:
    """Git obeys a repository's settings, so it is not run in any folder that a server names."""
    parts = urlsplit(url)
    if parts.scheme == "file" and Path.cwd().is_relative_to(path := url2pathname(parts.path)):
        _warn_of_edits(Path(path))


def _warn_of_edits(folder: Path) -> None:
    status = _git(folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    # Of new files only code: variable files and a pulled state are meant to stay out of Git.
    names = [
        entry[3:]
        for entry in (status or "").split("\0")[:-1]
        if not entry.startswith("??") or (entry.endswith(_CODE) and ".terraform/" not in entry)
    ]
    if names:
        more = f" and {len(names) - 3} more" if names[3:] else ""
        listed = ", ".join(names[:3]) + more
        say(f"Warning: uncommitted changes are not deployed: {listed}.", "yellow")
