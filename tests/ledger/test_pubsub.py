import asyncio

from takosumi.base import pubsub
from takosumi.ledger.workspaces import projects
from takosumi.schemas.workspaces import ProjectCreate


def test_a_commit_wakes_those_who_wait_on_its_workspace(database, team, monkeypatch):
    monkeypatch.setattr(pubsub, "POLL_SECONDS", 3600)  # so that only the commit can end the pause

    async def story():
        with (
            database.pubsub.subscribe(team.id) as mine,
            database.pubsub.subscribe("ws_other") as other,
        ):
            waiting, unrelated = asyncio.create_task(mine()), asyncio.create_task(other())
            request = ProjectCreate(name="News", slug="pubsub")
            await asyncio.to_thread(team.do, projects.create, team.owner, team.id, request)
            await waiting
            return unrelated.done()

    assert asyncio.run(story()) is False
