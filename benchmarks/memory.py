"""The server's own memory: at rest, and with a 50 MiB state and a plan of 5,000 changes."""

import json
import random

from benchmarks.measuring import Figure, mebibytes, mirror_in, serving, timed
from tests.dashboard.steps import signed_in
from tests.support.repository import Repository, block, echo, thing

_KEPT = thing("kept", '"x"', block("lifecycle", ignore_changes="all"), count=500)
_ADDED = thing("added", '{ name = "item-${count.index}", size = count.index }', count=5000)


def _large_state():
    def instance(index):
        text = random.Random(index).randbytes(50 * 2**20 // 2000).hex()
        value = {"value": text, "type": "string"}
        attributes = {"id": str(index), "input": value, "output": value, "triggers_replace": None}
        return {"index_key": index, "schema_version": 0, "attributes": attributes}

    resource = {"mode": "managed", "type": "terraform_data", "name": "kept"}
    resource["provider"] = 'provider["terraform.io/builtin/terraform"]'
    resource["instances"] = list(map(instance, range(500)))
    header = {"version": 4, "terraform_version": "1.6.0", "serial": 1, "lineage": "bench"}
    return json.dumps(header | {"outputs": {}, "resources": [resource]})


def measure(folder):
    with serving(folder / "server", mirror_in(folder)) as server:
        api, code = server.sign_up(operator=True, session=True), Repository(folder / "code")
        browser = signed_in(server, api.new_workspace())
        code.commit({"main.tf": echo()})
        api.deploy(code, name="small")
        browser.get(f"/w/{api.workspace.handle}").raise_for_status()
        yield Figure("Memory at rest, MiB", mebibytes(server, "VmRSS"), at_most=200)

        code.commit({"main.tf": _KEPT + _ADDED})
        state = api.call("POST", f"{api.home}/state-imports", content=_large_state()).stateImport
        took, run = timed(lambda: api.wait(api.install(code, initialStateId=state.id)))
        assert len(api.diff(run).resources) == 5000, api.log(run)
        browser.get(f"/runs/{run.id}").raise_for_status()
        # OpenTofu copies the whole state for each resource that it applies, so only one is.
        code.commit({"main.tf": _KEPT + echo()})
        api.apply(api.plan(api.capsule(run.capsuleId)))
        api.state(run.capsuleId)
        peak = mebibytes(server, "VmHWM")
        yield Figure("Peak memory, MiB", peak, f"the plan took {took:.0f} s", 600)
