"""What the benchmarks share: a server with the shipped settings, clocks, and wrk."""

import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import programs
from tests.support.server import Server


@dataclass
class Figure:
    name: str
    value: float
    detail: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_missed(self):
        return not (self.at_least or 0) <= self.value <= (self.at_most or self.value)

    def __str__(self):
        target = f"<= {self.at_most}" if self.at_most else self.at_least and f">= {self.at_least}"
        verdict = "MISSED" if self.is_missed else "met" if target else ""
        return f"{self.name:<44}{self.value:>8.2f}  {target or '':<8}{verdict:<8}{self.detail}"


def mirror_in(folder):
    return programs.build_mirror(folder / "providers" / "mirror")


@contextmanager
def serving(folder, mirror, **settings):
    server = Server(folder, mirror, **settings)
    try:
        yield server.start()
    finally:
        server.close()


def mebibytes(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s+(\d+)", status)[1]) / 1024


def timed(action, *arguments):
    began = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - began, result


def wrk(url, token, seconds, connections=16):
    """Requests a second, and the 99th percentile in milliseconds."""
    assert shutil.which("wrk"), "This needs wrk on PATH. On Debian: apt-get install wrk"
    load = ["-t1", f"-c{connections}", f"-d{seconds}s", "--latency", "--timeout", "30s"]
    argv = ["wrk", *load, "-H", f"Authorization: Bearer {token}", url]
    text = subprocess.check_output(argv, text=True)
    assert "Non-2xx" not in text and "Socket errors" not in text, text
    number, unit = re.search(r"99%\s+([\d.]+)(\w+)", text).groups()
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", text)[1])
    return rate, float(number) * {"us": 0.001, "ms": 1, "s": 1000}[unit]
