"""Steps the clock of the servers that run in this process."""

from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from tiebreak.server import clock


@contextmanager
def stepping_clock():
    """Yield a function that moves the clock by so many minutes."""
    offset = [timedelta()]

    class Stepped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + offset[0]

    def step(minutes):
        offset[0] += timedelta(minutes=minutes)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "datetime", Stepped)
        yield step
