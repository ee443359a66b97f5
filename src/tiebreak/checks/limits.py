"""Checks on what one run took."""

from typing import Annotated, Any

import msgspec

from tiebreak.checks.factory import CannotCheck, Failed, Test, ignores_steps, ready_made

_Limit = Annotated[float, msgspec.Meta(gt=0)]


@ready_made
def max_latency(seconds: _Limit, *, name: str | None = None) -> Test:
    """Pass when the run took at most this long."""

    @ignores_steps
    def test(run: Any) -> str:
        if run.end_time is None:
            raise CannotCheck("The run has no end time, so its latency is unknown.")
        taken = (run.end_time - run.start_time).total_seconds()
        return at_most(taken, seconds, f"The run took {taken:.3f} s; the limit is {seconds:g} s.")

    return test


@ready_made
def max_cost(dollars: _Limit, *, name: str | None = None) -> Test:
    """Pass when the run's model calls cost at most this much."""

    def test(run: Any) -> str:
        if (cost := getattr(run, "total_cost", None)) is None:
            raise CannotCheck(
                "The run's cost is unknown. Trace its model calls with their token counts, and price an unlisted model "
                "with `tiebreak price set`."
            )
        return at_most(float(cost), dollars, f"The run cost ${float(cost):.6f}; the limit is ${dollars:g}.")

    return test


def at_most(amount: float, limit: float, why: str) -> str:
    if not amount <= limit:
        raise Failed(why)
    return why
