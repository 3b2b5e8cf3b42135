"""Many Capsules are deployed while everything around them fails."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from math import ceil

import pytest

from takosumi.base.jobs.fair_queue import JobRow
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.tables.runs import RunRow
from tests.support.programs import eventually
from tests.support.repository import echo, shell, variable

MODULE = variable("file") + echo("var.file", shell("echo ran >> ${var.file}; sleep 1"))


def is_applying(worker):
    folders = (path.parent for path in worker.data.glob("jobs/run_*/facts.json"))
    return any((at / "started").exists() and not (at / "exit.json").exists() for at in folders)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.timeout(0)  # it grows with its size, and each wait has a deadline
def test_no_apply_runs_twice_no_state_is_lost_and_no_run_stays_stuck(
    new_cluster, postgres, s3, repository, size
):
    # After an outage nobody is given up for a whole lease, so it is half the default.
    cluster, capsules = new_cluster(lease_seconds=60, concurrent_runs=4), size(small=10, full=200)
    servers, workers = [cluster.server() for _ in range(2)], [cluster.worker() for _ in range(3)]
    cluster.ready(*servers, *workers)
    code, apis, ended = repository(MODULE), [cluster.api() for _ in range(4)], []

    def deploy(number):
        api, file = apis[number % len(apis)], cluster.world / f"c{number}"
        plan = api.wait(api.install(code, name=file.name, variables={"file": str(file)}))
        assert plan.status == "succeeded" and not file.exists(), plan
        ended.append((api, file, api.wait(api.start_apply(plan))))

    def victim():
        """One that is in the middle of an apply."""
        work.extend(pool.submit(deploy, number) for number in islice(numbers, batch))
        workers.append(workers.pop(0))
        eventually(lambda: any(map(is_applying, workers)) or all(each.done() for each in work))
        return max(workers, key=is_applying)

    def kill():
        (worker := victim()).stop(signal.SIGKILL)
        cluster.ready(worker.launch())

    def kill_for_long():
        (worker := victim()).stop(signal.SIGKILL)
        cluster.give_up(worker)
        cluster.ready(worker.launch())

    def freeze():
        (worker := victim()).process.send_signal(signal.SIGSTOP)
        cluster.give_up(worker)
        worker.process.send_signal(signal.SIGCONT)

    def restart(service):
        def complaints():
            return sum(node.log.read_text().count("will be tried again") for node in workers)

        victim()
        before = complaints()
        service.stop()
        try:
            eventually(lambda: complaints() > before or all(each.done() for each in work))
        finally:
            service.start()

    # Each fault brings its own batch of Capsules, so that none strikes an idle cluster.
    faults = [freeze, kill_for_long, kill, lambda: restart(s3), lambda: restart(postgres)]
    batch, numbers, work = min(ceil(capsules / len(faults)), 20), iter(range(capsules)), []
    with ThreadPoolExecutor(12) as pool:
        try:
            for fault in islice(cycle(faults), ceil(capsules / batch)):
                eventually(lambda: sum(not each.done() for each in work) <= 6, seconds=300)
                fault()
            for each in work:
                each.result(300)
        except BaseException:
            for api in apis:
                api.stopped = True
            raise

    eventually(lambda: not list(cluster.folder.glob("*/data/jobs/run_*")), "late states", 200)
    outcomes = Counter(run.get("errorCode", run.status) for _, _, run in ended)
    print(f"\n{capsules} Capsules: {dict(outcomes)}")
    assert outcomes.keys() <= {"succeeded", "interrupted"}, [run.get("error") for *_, run in ended]
    for api, file, run in ended:
        assert bool(api.addresses(run.capsuleId)) == file.exists(), run
        if run.status != "succeeded":  # a person looks, and carries on from the state
            api.post(f"/runs/{run.id}/acknowledge")
            again = api.plan(api.capsule(run.capsuleId), sync=False)
            assert bool(again.summary.add) != file.exists()
            api.apply(again)
        assert file.read_text() == "ran\n"
        assert api.state(run.capsuleId).outputs.it.value == str(file)
    assert len(ended) == capsules
    eventually(lambda: not cluster.rows(JobRow), "every job to end")
    assert not [run.id for run in cluster.rows(RunRow) if run.stage in WORKING]
