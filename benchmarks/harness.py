"""What the benchmarks share: a server with default settings, and the tests' stand-in model provider."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.fake_provider import FakeProvider, Reply
from support.servers import server_process

__all__ = ["FakeProvider", "Reply", "print_table", "scratch_server", "server_process"]


@contextmanager
def scratch_server(*options):
    """Run `tiebreak serve` on an empty store, and point the library and the LangSmith SDK at it."""
    with tempfile.TemporaryDirectory() as home, server_process(home, *options) as server:
        os.environ.update(TIEBREAK_URL=server.url, TIEBREAK_API_KEY=server.key)
        os.environ.update(LANGSMITH_ENDPOINT=server.url, LANGSMITH_API_KEY=server.key)
        server.home = Path(home)
        yield server


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
