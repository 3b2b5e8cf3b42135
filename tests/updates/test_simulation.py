from collections import Counter

import pytest

from tests.updates.simulation import Simulation

EVENTS = 20


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.timeout(0)  # it grows with its size, and each wait has a deadline
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_once_it_is_quiet_each_capsule_is_at_the_head_or_says_what_it_waits_for(
    new_server, tmp_path, mirror, size, request, database
):
    url = request.getfixturevalue("postgres").new_database() if database != "sqlite" else None
    server = new_server(database_url=url).start()
    first = 2 * request.config.getoption("seed") + bool(url)
    tally = Counter()

    for seed in range(first, first + 2 * size(small=2, full=100), 2):
        team = Simulation(server, tmp_path / str(seed), mirror, seed)
        try:
            team.install()
            team.play(EVENTS)
            tally += (reasons := team.check())
            team.mend()
            assert team.check() == {"at the head": len(team.capsules)}
            team.check_history()
        except AssertionError as error:
            error.add_note(f"Seed {seed}, after: {', '.join(team.log)}. See {server.folder}.")
            raise
        print(f"{seed}: {dict(reasons)}")

    print(dict(tally))
    assert "Reconciling failed" not in server.log.read_text()
