"""Experiments' scores over time. A line compares its points, so all of them are means over the same examples."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from statistics import fmean
from uuid import UUID

from tiebreak.server.experiments.grid import ExampleKey, GridColumn, ScoreScales, comparable_scores

_NEARLY_ALL = 0.95  # so that a judge that now and then gives no score empties no chart


@dataclass(frozen=True)
class ScoreTrend:
    means: dict[UUID, float]
    shared: int | None
    """How many examples the means are over, if some experiment has a score for more."""
    left_out: list[UUID]
    """Experiments that have too few of those examples."""


def trend_of(key: str, columns: Mapping[UUID, GridColumn], scales: ScoreScales, removed: Set[ExampleKey]) -> ScoreTrend:
    """`columns` are newest first, and `removed` are the examples that have left the dataset.

    An experiment that lacks part of the line's examples is left out, rather than narrowing the line for the others.
    """
    having = {each: column for each, column in columns.items() if key in column.scores or column.always_crashed}
    scored = dict(zip(having, comparable_scores(key, list(having.values()), scales), strict=True))
    newest = next(iter(scored.values())).keys()
    if all(its.keys() == newest for its in scored.values()):
        return ScoreTrend({each: fmean(its.values()) for each, its in scored.items()}, None, [])

    def covering(examples: Set[ExampleKey]) -> list[UUID]:
        return [each for each, its in scored.items() if len(its.keys() & examples) >= _NEARLY_ALL * len(examples)]

    def hides_nothing(examples: Set[ExampleKey]) -> bool:
        """The largest set is passed over only when one experiment alone has it, as just after a dataset has grown."""
        found = covering(examples)
        crashes = (example for each in found for example in having[each].crashes if example not in removed)
        return len(found) > 1 and 2 * len(examples) >= len(choices[0]) and all(each in examples for each in crashes)

    choices = sorted((its.keys() - removed or its.keys() for its in scored.values()), key=len, reverse=True)
    shared = next(filter(hides_nothing, choices), choices[0])
    charted = {each: [its for one, its in scored[each].items() if one in shared] for each in covering(shared)}
    return ScoreTrend(
        {each: fmean(scores) for each, scores in charted.items()},
        None if all(len(scored[each]) == len(scores) for each, scores in charted.items()) else len(shared),
        [each for each in scored if each not in charted],
    )


def usual_examples(columns: Iterable[GridColumn]) -> frozenset[ExampleKey]:
    """The set of examples that most of the experiments ran; of several, the largest."""
    counts = Counter(column.examples for column in columns if column.examples)
    return max(counts, key=lambda examples: (counts[examples], len(examples)), default=frozenset())
