"""The tutorial, typed into a terminal as it is written."""

import sys
from pathlib import Path

import pexpect
import pytest
from markdown_it import MarkdownIt

from tests.support.cli import AUTHOR, type_in

PAGE = Path(__file__).parents[2] / "docs/first-deployment.md"


@pytest.mark.slow
def test_every_command_of_the_tutorial_prints_what_the_page_says(new_server):
    first, *blocks = [b for b in MarkdownIt().parse(PAGE.read_text("utf-8")) if b.type == "fence"]
    assert first.content == "takosumi serve\n"  # here, on a free port
    server = new_server().start()
    (server.folder / ".gitconfig").write_text(AUTHOR)
    path = f"{Path(sys.executable).parent}:{server.env['PATH']}"
    env = {"HOME": str(server.folder), "PATH": path, "LANG": "C.UTF-8", "TERM": "xterm"}
    options = {"encoding": "utf-8", "timeout": 120, "echo": False, "dimensions": (50, 120)}
    everything = ""

    with pexpect.spawn(
        "bash --norc --noediting -e", env=env, cwd=server.folder, **options
    ) as shell:
        for block in blocks:
            if block.info == "sh":
                # In braces, so that no command takes the next line for its answer.
                rest = type_in(shell, f"{{\n{block.content}}}; ")
                everything += rest
                continue
            for line in block.content.splitlines():
                assert line in rest
                rest = rest.partition(line)[2]

    assert "Destroyed" in everything and "do-not-print-me" not in everything
