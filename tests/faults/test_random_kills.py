from collections import Counter

import pytest

from tests.faults.loop import MODULE, VICTIMS, Round, play

TOGETHER = 8


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.timeout(0)  # it grows with its size, and each wait has a deadline
def test_whatever_is_killed_no_resource_is_lost_or_made_twice(
    new_server, repository, size, pytestconfig
):
    server, code = new_server(concurrent_runs=TOGETHER).start(), repository(MODULE)
    api, seed = server.api(), pytestconfig.getoption("seed")
    rounds = [Round(server, api, seed, n + 1) for n in range(size(small=len(VICTIMS), full=200))]
    tally, broken = Counter(), []

    for first in range(0, len(rounds), TOGETHER):
        play(server, code, group := rounds[first : first + TOGETHER])
        for round in group:
            try:
                result = round.check()
            except AssertionError as error:
                result = "BROKEN"
                broken.append(f"{round.run.id}: {error}")
            victim = round.victim if round.hit else "nothing (it was not running)"
            tally[victim, result] += 1
            print(f"{round.number}: killed {victim} at {round.moment}: {result}")

    for (victim, result), count in sorted(tally.items()):
        print(f"{count:5} {victim}: {result}")
    assert not broken, "\n".join([*broken, f"The server's data and log are in {server.folder}."])
