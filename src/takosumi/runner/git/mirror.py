"""A bare mirror of one Source. It is a cache: only what a sync asks for is fetched."""

import difflib
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.base.git_url import GitUrl
from takosumi.base.settings import Limits
from takosumi.runner.git.command import Remote, call_remote, environment
from takosumi.runner.tools import merging_git

_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")


def list_refs(remote: Remote, scratch: Path) -> tuple[Remote, dict[str, str]]:
    """Each ref's commit, by full name, and the address that answered."""
    try:
        text = call_remote(remote, ["ls-remote", "--", remote.url.text], scratch, seconds=120)
    except Failure as failure:
        if "error: 30" not in str(failure) or remote.url.text.endswith(".git"):
            raise
        # GitLab redirects an address without `.git`. We go there ourselves, on the same host.
        url = GitUrl.parse(remote.url.text.rstrip("/") + ".git")
        return list_refs(replace(remote, url=url), scratch)
    # An annotated tag is listed twice, the second time with its commit.
    pairs = (line.split("\t", 1) for line in text.split("\n")[:-1])
    return remote, {name.removesuffix("^{}"): commit for commit, name in pairs}


@dataclass(frozen=True)
class Merge:
    base: str
    commit: str  # what the branch would hold. It may exist only in this mirror.
    paths: set[str]  # that differ from the base. A renamed file is there under both names.
    conflicts: list[str]
    is_behind: bool


class Mirror:
    def __init__(self, path: Path, scratch: Path, limits: Limits) -> None:
        self.path, self.scratch, self.limits = path, scratch, limits

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            # Present only between uses: a git that was killed leaves locks and half packs.
            idle = self.path / "takosumi-idle"
            if not idle.exists():
                files.remove(self.path)
                self.path.mkdir()
                self.git("init", "--bare", "--template=")
            idle.unlink(missing_ok=True)
            try:
                yield
            except Failure as failure:
                if failure.code in ("too_large", "time_limit"):
                    files.remove(self.path)
                else:
                    idle.touch()
                raise
            idle.touch()

    def command(self, *arguments: str) -> list[str]:
        return ["git", f"--git-dir={self.path}", *arguments]

    def git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        env = env or {}
        return subprocess.run(
            self.command(*arguments),
            input=stdin,
            env=environment({}) | env,
            cwd=env.get("GIT_WORK_TREE", self.path),
            capture_output=True,
            check=True,
        ).stdout

    def fetch(self, remote: Remote, ref: str, cancelled: Callable[[], bool]) -> str:
        """The commit that `ref` names now, fetched if it is new."""
        remote, refs = list_refs(remote, self.scratch)
        # Full names only, and a branch before a tag, as `git clone --branch` has it.
        spellings = (ref, f"refs/heads/{ref}", f"refs/tags/{ref}", f"refs/{ref}")
        name = next((name for name in spellings if name in refs), "")
        if name and len(ref) == 40 and _COMMIT.fullmatch(ref):
            name = ""  # a branch named like a commit must not stand in for that commit
        if not name and not _COMMIT.fullmatch(ref):
            raise _unknown_ref(remote, ref, refs)
        if commit := self._commit(refs.get(name, ref)):
            return commit
        if name:
            self._fetch(remote, [f"+{name}:refs/takosumi/latest"], cancelled, depth=1)
            commit = self._commit("refs/takosumi/latest")
        elif len(ref) == 40:
            with suppress(Failure):  # not every server hands out a commit by its id
                self._fetch(remote, [f"+{ref}:refs/takosumi/latest"], cancelled, depth=1)
            commit = self._commit(ref)
        if not commit and not name:
            everything = ["+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"]
            self._fetch(remote, everything, cancelled, depth=None)
            commit = self._commit(ref)
        if not commit:
            raise _unknown_ref(remote, ref, refs)
        return commit

    def merge(self, remote: Remote, ref: str, commit: str, branch: str) -> Merge:
        """What merging `commit`, which `ref` must lead to, would make of `branch`."""
        remote, tip = list_refs(remote, self.scratch)[0], "refs/takosumi/base"
        refspecs = [f"+{ref}:refs/takosumi/latest", f"+refs/heads/{branch}:{tip}"]
        for depth in (50, 1000, None):
            self._fetch(remote, refspecs, lambda: False, depth=depth)
            if self._commit(commit) != commit:
                raise Failure.of("source_sync_failed", f"{ref} does not have {commit[:10]}.")
            try:
                fork = self.git("merge-base", tip, commit).decode().strip()
            except subprocess.CalledProcessError:
                continue
            base = self._commit(tip) or ""
            merged, conflicts = (commit, []) if fork == base else self._merged(base, commit, branch)
            paths = self.changed(base, merged)
            return Merge(base, merged, paths, conflicts, is_behind=fork != base)
        raise Failure.of("unrelated_history", f"{commit[:10]} shares no history with {branch}.")

    def changed(self, old: str, new: str) -> set[str]:
        names = self.git("diff-tree", "-r", "-z", "--name-only", old, new)
        return set(os.fsdecode(names).split("\0")[:-1])

    def has(self, commit: str) -> bool:
        return self._commit(commit) == commit

    def _merged(self, base: str, commit: str, branch: str) -> tuple[str, list[str]]:
        """The same two commits always give the same one."""
        options = ["--write-tree", "--name-only", "--no-messages", "-z"]
        argv = [merging_git(), *self.command("merge-tree", *options, base, commit)[1:]]
        done = subprocess.run(argv, env=environment({}), cwd=self.path, capture_output=True)
        tree, *conflicts = done.stdout.decode(errors="replace").rstrip("\0").split("\0")
        if not tree:
            cause = " ".join(done.stderr.decode(errors="replace").split())[:500]
            raise Failure.of("merge_failed", f"git could not merge {commit[:10]}: {cause}")
        if done.returncode:
            return commit, sorted({*conflicts}) or ["."]
        who = {"NAME": "Takosumi", "EMAIL": "takosumi@localhost", "DATE": "@0 +0000"}
        env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
        message = f"Merge {commit[:10]} into {branch} at {base[:10]}"
        made = self.git("commit-tree", tree, "-p", base, "-p", commit, "-m", message, env=env)
        return made.decode().strip(), []

    def subject(self, commit: str) -> str:
        text = self.git("log", "-1", "--format=%s", commit).decode(errors="replace")
        return "".join(filter(str.isprintable, text))[:200]

    def _commit(self, name: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "-q", f"{name}^{{commit}}").decode().strip()
        except subprocess.CalledProcessError:
            return None

    def _fetch(
        self,
        remote: Remote,
        refspecs: list[str],
        cancelled: Callable[[], bool],
        *,
        depth: int | None,
    ) -> None:
        def watch() -> bool:
            self._check_size()
            return cancelled()

        unshallow = ["--unshallow"] if (self.path / "shallow").exists() else []
        options = [
            "--quiet",
            "--no-tags",
            "--prune",
            *([f"--depth={depth}"] if depth else unshallow),
        ]
        if remote.url.scheme == "file":
            # Nothing crosses a network, and searching loose objects for deltas takes minutes a GiB.
            options.append("--upload-pack=git -c pack.window=0 -c pack.compression=0 upload-pack")
        arguments = self.command("fetch", *options, "--", remote.url.text, *refspecs)[1:]
        try:
            call_remote(
                remote, arguments, self.scratch, seconds=self.limits.git_seconds, watch=watch
            )
        except Failure as failure:
            if not depth or "does not support shallow" not in str(failure):
                raise
            self._fetch(remote, refspecs, cancelled, depth=None)
        self._check_size()

    def _check_size(self) -> None:
        size = 0
        for file in self.path.glob("objects/*/*"):  # the dumb protocol brings loose objects too
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        if size > self.limits.repository_size:
            limit = self.limits.repository_size.human_readable()
            advice = "An operator can raise limits.repository_size."
            raise Failure.of("too_large", f"The repository is larger than {limit}.", advice)


def _unknown_ref(remote: Remote, ref: str, refs: dict[str, str]) -> Failure:
    names = [
        name.split("/", 2)[2] for name in refs if name.startswith(("refs/heads/", "refs/tags/"))
    ]
    near = difflib.get_close_matches(ref, names[:2000], n=5, cutoff=0)
    advice = f"Choose one that exists, such as {', '.join(near)}." if near else "Push a commit."
    message = f'{remote.url.text} has no branch, tag or commit "{ref}".'
    if ref == "HEAD":
        message = f"{remote.url.text} has no default branch."
    return Failure.of("source_sync_failed", message, advice)
