"""The CLI as a person or a script meets it."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import pexpect

from tests.support.api import parse
from tests.support.server import TAKOSUMI

AUTHOR = "[user]\nname = Reader\nemail = reader@example.test\n"
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def plain(text):
    return _ESCAPES.sub("", text)


def type_in(terminal, commands):
    """What the terminal shows, with each question answered by yes."""
    terminal.send(f"{commands}echo ENDED-$?\n")
    shown = ""
    while terminal.expect([r"ENDED-0", r"\[y/N\] "]):
        shown += terminal.before + "[y/N] y\n"
        terminal.sendline("y")
    return plain(shown + terminal.before)


@dataclass
class Result:
    code: int
    out: str
    err: str

    def expect(self, code):
        assert self.code == code and "Traceback" not in self.err, self
        return self

    @property
    def json(self):
        return parse(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def suggestion(self):
        """The arguments of the last command that it suggested."""
        return re.findall(r": takosumi (.*)", self.err)[-1].split()


def run(env, *arguments, code=0):
    """In a process of its own, without a terminal."""
    argv = [*TAKOSUMI, *map(str, arguments)]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return Result(done.returncode, done.stdout, done.stderr).expect(code)


@contextmanager
def on_terminal(env, *arguments, code=0):
    """Yields the terminal. Afterwards the command must end by itself, with that exit code."""
    child = pexpect.spawn(
        TAKOSUMI[0],
        [*TAKOSUMI[1:], *map(str, arguments)],
        env=env | {"TERM": "xterm-256color"},
        encoding="utf-8",
        timeout=120,
        dimensions=(50, 200),
        # A shell has its background jobs ignore Ctrl-C, and so all that they start.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield child
        child.expect(pexpect.EOF)
        assert child.wait() == code and "Traceback" not in child.before, child.before
    finally:
        child.close(force=True)
