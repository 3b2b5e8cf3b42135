"""A worker and one other host, in namespaces of their own. Nothing leads from them to the machine.

Run as a program, it sets them up and runs one script as a Run's command on that worker.
"""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import dns.message
import dns.rrset

from takosumi.base.settings import MiB, RunnerProfile
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.supervisor.folder import Job, JobFolder, Step
from tests.support import programs

WORKER, WORKER6 = "198.51.100.1", "2001:db8:1::1"
GATEWAY, GATEWAY6 = "198.51.100.2", "2001:db8:1::2"
FAR, FAR6, OFFICE, OFFICE6 = "203.0.113.5", "2001:db8:2::5", "10.20.0.5", "2001:db8:20::5"
PORTS = 8001, 8002  # both hosts listen on these, at every address
NAME = "far.example.test"
_UNSHARE = "unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc"
_LISTEN = f"""
import socket, signal
held = [socket.create_server(("", p), family=socket.AF_INET6, dualstack_ipv6=True) for p in {PORTS}]
print(flush=True)
signal.pause()
"""


def on_a_worker(folder, script, *, routes="both", personal=False, **profile):
    """What the script prints. `routes` is "both", "ipv4", or "none" for no default route."""
    asked = json.dumps([str(folder), script, routes, personal, profile])
    argv = [*_UNSHARE.split(), sys.executable, "-m", __name__, asked]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _ip(commands, host=None):
    enter = ["nsenter", "--net", f"--target={host.pid}"] if host else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _listener(*prefix):
    process = subprocess.Popen([*prefix, sys.executable, "-Sc", _LISTEN], stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def _connect(routes):
    _listener()
    other = _listener("unshare", "--net")
    _ip([f"link add eth0 type veth peer name eth0 netns {other.pid}"])
    for host, (address, address6) in ((other, (GATEWAY, GATEWAY6)), (None, (WORKER, WORKER6))):
        own = [f"addr add {address}/24 dev eth0", f"addr add {address6}/64 dev eth0 nodad"]
        _ip(["link set lo up", *own, "link set eth0 up"], host)
    _ip([f"addr add {address} dev lo" for address in (FAR, FAR6, OFFICE, OFFICE6)], other)
    gateways = {"both": (GATEWAY, GATEWAY6), "ipv4": (GATEWAY,), "none": ()}[routes]
    _ip([f"route add default via {gateway}" for gateway in gateways])


def _resolve_on_loopback(folder):
    """As systemd-resolved and Docker do."""
    (folder / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    subprocess.run(["mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf"], check=True)
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("127.0.0.53", 53))

    def serve():
        while True:
            data, asker = listener.recvfrom(1500)
            answer = dns.message.make_response(dns.message.from_wire(data))
            if answer.question[0].to_text() == f"{NAME}. IN A":
                answer.answer = [dns.rrset.from_text(f"{NAME}.", 60, "IN", "A", FAR)]
            listener.sendto(answer.to_wire(), asker)

    threading.Thread(target=serve, daemon=True).start()


def main():
    folder, script, routes, personal, profile = json.loads(sys.argv[1])
    found = programs.tofu(), programs.bubblewrap(), (), RunnerProfile(**profile), programs.pasta()
    box, job = Sandbox(*found, is_personal=personal), JobFolder(Path(folder, "job"))
    _connect(routes)
    _resolve_on_loopback(Path(folder))
    job.create()
    steps = [Step(box.command(job.work, ["/bin/bash", "-c", script], network=True))]
    job.describe(Job(steps, False, 60, 0, MiB, network=box.network))
    job.start()
    while job.supervised:
        time.sleep(0.01)
    sys.stdout.write(job.events_file.read_text())


if __name__ == "__main__":
    main()
