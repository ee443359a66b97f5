from contextlib import ExitStack
from itertools import count

import pytest

import tiebreak


@pytest.fixture
def runtime(tmp_path):
    """Start an application process's `Prompts`, with a cache of its own unless told otherwise."""
    numbers = count()
    with ExitStack() as stack:

        def start(server, **options):
            defaults = {"url": server.url, "api_key": server.key, "cache_dir": tmp_path / f"cache{next(numbers)}"}
            return stack.enter_context(tiebreak.Prompts(**defaults | {"timeout": 20} | options))

        yield start
