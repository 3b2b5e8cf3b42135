"""A Capsule whose refresh waits for the test: one of its files is a named pipe."""

import os
import time
from contextlib import contextmanager

from tests.support.api import unique
from tests.support.programs import eventually
from tests.support.repository import block, output, thing, variable

HIDDEN = "marker-in-a-preview"


class SlowRefresh:
    def __init__(self, server, api, repository):
        self.api, self.folder = api, server.world / unique()
        self.slow, self.other = self.folder / "slow", self.folder / "other"
        self.code = repository(self.module(0))
        self.capsule = api.deploy(self.code)
        with self.held():
            run = self.start()
            eventually(lambda: "refreshProgress" in api.run(run.id))
            time.sleep(5.1)  # what makes a refresh a slow one
        self.first = api.wait(run)

    def module(self, release, more=""):
        files = (
            block(f'resource "local_file" "{it.name}"', filename=f'"{it}"', content='"text"')
            for it in (self.slow, self.other)
        )
        word = variable("word", sensitive="true", default=f'"{HIDDEN}-{release}"')
        copy = thing("copy", '"of ${nonsensitive(var.word)}"')
        return "".join([*files, word, copy, thing("it", release), output("it", release), more])

    def push(self, release, more=""):
        self.code.commit({"main.tf": self.module(release, more)})
        self.api.sync(self.capsule.sourceId)

    def start(self, **body):
        return self.api.post(f"/capsules/{self.capsule.id}/plan", body, 201).run

    def previewed(self, run):
        return eventually(lambda: "preview" in (now := self.api.run(run.id)) and now)

    @contextmanager
    def held(self):
        """Whoever has begun to read it by the end gets the file's own text."""
        self.slow.unlink()
        os.mkfifo(self.slow)
        pipe = os.open(self.slow, os.O_RDWR)
        try:
            yield
        finally:
            self.folder.joinpath("new").write_text("text")
            self.folder.joinpath("new").replace(self.slow)
            os.write(pipe, b"text")
            os.close(pipe)
