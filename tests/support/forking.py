"""Starts `takosumi` by forking a process that has imported it, which is most of a start's cost.

The shared server and the commands that a test types still start from nothing.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

# Not the commands: they look at the terminal and the environment as they are imported.
IMPORTED = (
    "takosumi.server.serve",
    "takosumi.server.admin",
    "takosumi.web.app",
    "alembic.command",
    "psycopg",
    "rich.console",
    "typer",
)


@cache
def _template():
    """It ends when this process does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-P", Path(__file__), str(theirs.fileno())]
        return ours, subprocess.Popen(argv, env={"LANG": "C.UTF-8"}, pass_fds=[theirs.fileno()])


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, env, stdout, stderr):
        self.returncode, self._ended = None, threading.Event()
        reading, writing = os.pipe()
        request = json.dumps([list(map(str, arguments)), {k: str(v) for k, v in env.items()}])
        files = [writing, stdout.fileno(), stderr.fileno()]
        socket.send_fds(_template()[0], [request.encode()], files)
        os.close(writing)
        report = os.fdopen(reading)
        self.pid = int(report.readline())
        threading.Thread(target=self._await_end, args=[report], daemon=True).start()

    def _await_end(self, report):
        with report:
            self.returncode = int(report.readline() or -signal.SIGKILL)
        self._ended.set()

    def poll(self):
        return self.returncode

    def wait(self):
        self._ended.wait()
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _fork_on_request(requests):
    """Returns in each new process. Its parent reports its id, and then its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(requests, 1 << 17, 3))[0]:
        request, files, *_ = received
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if (pid := os.fork()) == 0:
                return json.loads(request), files
            with suppress(BrokenPipeError):
                os.write(files[0], b"%d\n" % pid)
                os.write(files[0], b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
        for file in files:
            os.close(file)
    sys.exit()


def main():
    gc.disable()
    for name in IMPORTED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    (sys.argv[1:], env), files = _fork_on_request(socket.socket(fileno=int(sys.argv[1])))
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), *files[1:]]):
        os.dup2(file, number)
        os.close(file)
    os.close(files[0])
    os.environ.update(env)
    time.tzset()
    runpy.run_module("takosumi", run_name="__main__")


if __name__ == "__main__":
    main()
