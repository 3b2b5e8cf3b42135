"""What many long sensitive values cost the server, from the plan to the Outputs."""

import base64
import os
import random
from pathlib import Path

from benchmarks.measuring import Figure, mebibytes, mirror_in, serving
from tests.support.repository import Repository, output, thing, variable

_BODY = thing("it", "var.keys") + output("count", "nonsensitive(sensitive(length(var.keys)))")


def _key(number):
    """Three kilobytes in lines, as a private key is."""
    return base64.encodebytes(random.Random(number).randbytes(2220)).decode()


def _processor_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _cost(folder, mirror, count, sensitive):
    """The peak and the processor time of a fresh server that deploys them and then plans again."""
    keys = "".join(f"k{number} = <<E\n{_key(number)}E\n" for number in range(count))
    given = f"keys = {{\n{keys}}}"
    module = variable("keys", sensitive=sensitive) + _BODY
    code = Repository(folder / f"code-{count}-{sensitive}")
    code.commit({"main.tf": module, "terraform.tfvars": given})
    with serving(folder / f"server-{count}-{sensitive}", mirror) as server:
        api, began = server.api(), _processor_seconds(server)
        capsule = api.deploy(code)
        assert api.outputs(capsule) == {"count": count} and not api.plan(capsule).hasChanges
        return mebibytes(server, "VmHWM"), _processor_seconds(server) - began


def measure(folder):
    mirror, added = mirror_in(folder), {}
    for count in (1000, 4000):
        plain, secret = (_cost(folder, mirror, count, flag) for flag in ("false", "true"))
        added[count] = [
            with_marks - without for with_marks, without in zip(secret, plain, strict=True)
        ]
    (memory, seconds), (more_memory, more_seconds) = added[1000], added[4000]
    yield Figure("Masking 1,000 values of 3 KB adds, MiB", memory, f"and {seconds:.1f} s", 100)
    yield Figure("Four times as many, memory", more_memory / memory, f"{more_memory:.0f} MiB", 5)
    yield Figure("Four times as many, time", more_seconds / seconds, f"{more_seconds:.1f} s", 5)
