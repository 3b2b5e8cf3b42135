"""An apply that makes `a`, then `b`, holds `b` open until the test says, then makes `c`."""

from takosumi.runner.supervisor.folder import JobFolder
from tests.support.api import unique
from tests.support.programs import eventually
from tests.support.repository import block, output, shell, variable


def file(name, *body, after=None, **arguments):
    return block(
        f'resource "local_file" "{name}"',
        shell('echo made >> "${self.filename}.times"'),
        *body,
        filename=f'"${{var.folder}}/{name}"',
        depends_on=f"[local_file.{after}]" if after else "[]",
        **{"content": '"x"'} | arguments,
    )


GATE = shell(
    "cd ${var.folder}; touch held\n"
    "until [ -s gate ] || [ ! -e held ]; do sleep 0.05; done; exit $(cat gate)"
)
MODULE = variable("folder") + file("a") + file("b", GATE, after="a") + file("c", after="b")
MODULE += output("last", "local_file.c.filename")


class SlowApply:
    def __init__(self, server, api, repository, **options):
        self.api, self.folder = api, server.world / unique()
        values = {"folder": str(self.folder)}
        self.run = api.install(repository, name=unique(), variables=values, **options)
        self.capsule_id, self.job = self.run.capsuleId, JobFolder(server.job(self.run))

    def hold(self):
        self.api.start_apply(self.run)
        eventually((self.folder / "held").exists, "the apply to reach the gate")
        return self

    def release(self, code=0):
        (self.folder / "gate").write_text(str(code))

    def finish_unattended(self):
        self.release()
        eventually(self.job.exit, "OpenTofu to end")
        eventually(lambda: not self.job.supervised, "the supervisor to end")

    def end(self):
        """The status and the error code."""
        self.run = self.api.wait(self.run)
        eventually(lambda: not self.job.path.exists(), "the job folder to go")
        self.run = self.api.run(self.run.id)
        assert all(path.read_text() == "made\n" for path in self.folder.glob("*.times"))
        return self.run.status, self.run.get("errorCode")

    @property
    def on_disk(self):
        return "".join(sorted(path.name for path in self.folder.glob("?")))

    @property
    def in_state(self):
        return "".join(sorted(address[-1] for address in self.api.addresses(self.capsule_id)))

    @property
    def unsettled(self):
        return {item.address[-1]: item.outcome for item in self.run.unsettledResources}

    @property
    def capsule(self):
        return self.api.capsule(self.capsule_id)

    def succeeds(self):
        assert self.end() == ("succeeded", None), self.run
        assert self.on_disk == self.in_state == "abc"
        assert [v.get("partial", False) for v in self.api.state_versions(self.capsule_id)] == [
            False
        ]
        assert self.api.log(self.run).count("local_file.a: Creating") == 1

    def stops_in_order(self, status, code=None):
        assert self.end() == (status, code), self.run
        assert self.on_disk == self.in_state == "ab"
        assert "unsettledResources" not in self.run
        assert self.api.state_versions(self.capsule_id)[-1].partial
