"""Experiments' scores over time. A line compares its points, so all of them are means over the same examples."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple
from uuid import UUID

from tiebreak.server.experiments.crashes import Scales
from tiebreak.server.experiments.grid import Column, Key, side_by_side


class Trend(NamedTuple):
    means: dict[UUID, float]
    shared: int | None
    """How many examples the means are over, if some experiment has a score for more."""
    left_out: list[UUID]
    """Experiments that have too few of those examples."""


def trend_of(key: str, columns: Mapping[UUID, Column], scales: Scales) -> Trend:
    """`columns` are newest first. A trial on a few examples is left out, rather than narrowing the whole line."""
    having = {each: column for each, column in columns.items() if key in column.scores}
    scored = dict(zip(having, side_by_side(key, list(having.values()), scales), strict=True))
    most = max(map(len, scored.values()))
    newest = next(scores for scores in scored.values() if 2 * len(scores) >= most)
    shared, charted = set(newest), {}
    for each, scores in scored.items():
        if 2 * len(narrowed := shared.intersection(scores)) >= len(newest):
            shared, charted[each] = narrowed, scores
    is_whole = all(len(scores) == len(shared) for scores in charted.values())
    return Trend(
        {each: fmean(its.values() if is_whole else [its[one] for one in shared]) for each, its in charted.items()},
        None if is_whole else len(shared),
        [each for each in scored if each not in charted],
    )


def usual_examples(columns: Iterable[Column]) -> frozenset[Key]:
    """The set of examples that most of the experiments ran; of several, the largest."""
    counts = Counter(column.examples for column in columns if column.examples)
    return max(counts, key=lambda examples: (counts[examples], len(examples)), default=frozenset())
