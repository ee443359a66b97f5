"""Which of a grid's examples a URL asks for, in which order and in which groups."""

import operator
import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import Annotated, Literal
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tiebreak.server.errors import Invalid
from tiebreak.server.experiments.facets import Facets
from tiebreak.server.experiments.grid import Column, Grid, Key
from tiebreak.server.experiments.preferences import Judgement
from tiebreak.server.experiments.results import roots
from tiebreak.server.traces import run_store

_CONDITION = re.compile(r"(<=|>=|!=|<|>|=|)\s*(-?(?:\d+\.?\d*|\.\d+))", re.ASCII)
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "!=": operator.ne}


class View(BaseModel):
    """An example is kept when one experiment, or the one named by `of`, meets all the conditions."""

    of: UUID | None = None
    key: str = ""
    """The feedback key that `change`, `score` and the sorts are about; without one, any."""
    change: Literal["", "regressed", "improved", "crashed", "recovered"] = ""
    """Without a `key`, an example that crashes more often than in the source has regressed, whatever it scored."""
    score: str = ""
    """A label, or a condition such as <0.5."""
    status: Literal["", "error", "success"] = ""
    slower: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    filter: str = ""
    """On runs, in the filter language."""
    metadata: list[str] = []
    """Conditions on the examples' metadata, as in "topic = billing"."""
    group: str = ""
    """A key of the examples' metadata."""
    value: str = ""
    """With `group`, keeps one group: its value after "=", or "none"."""
    preferred: str = ""
    """An experiment's ID, or an outcome of a pairwise judgement."""
    order: Literal["", "improvement", "lowest", "highest", "slowest", "first"] = ""
    """The default puts the largest regression first."""


def select(conn: sa.Connection, grid: Grid, facets: Facets, view: View, judgements: Sequence[Judgement]) -> list[Key]:
    if view.of and view.of not in grid.columns:
        raise Invalid("The filter names an experiment that is not being compared.")
    examples = grid.examples
    if view.of or view.key or view.change or view.score or view.status or view.slower is not None or view.filter:
        kept: set[Key] = set()
        for experiment in (each for each in grid.experiments if view.of in (None, each.id)):
            found = set(grid.columns[experiment.id].figures).intersection(*_matches(grid, experiment.id, view))
            if view.filter:
                store = run_store(conn, experiment.workspace_id)
                runs = store.example_of_each_run(roots(experiment, None, view.filter))
                found &= {example_id.bytes for example_id in runs.values()}
            kept |= found
        examples = [each for each in examples if each in kept]
    for condition in filter(str.strip, view.metadata):
        examples = facets.meeting(condition, examples)
    if view.preferred:
        chosen = {
            each.example_id.bytes
            for each in judgements
            if str(each.winner or each.outcome) == view.preferred and view.key in ("", each.key)
        }
        examples = [each for each in examples if each in chosen]
    return examples


def _matches(grid: Grid, experiment_id: UUID, view: View) -> Iterator[set[Key]]:
    column, keys = grid.columns[experiment_id], [view.key] if view.key else grid.keys
    if view.change:
        is_about_crashes, is_gain = view.change in ("crashed", "recovered"), view.change in ("improved", "recovered")
        gains = [] if is_about_crashes else [grid.gains.get((experiment_id, key), {}) for key in keys]
        gains += [grid.crash_gains.get(experiment_id, {})] if is_about_crashes or not view.key else []
        yield {example for each in gains for example, gain in each.items() if (gain > 0) == is_gain}
    if view.score.strip():
        yield {example for key in keys for example in _scoring(column, key, view.score.strip())}
    if view.status:
        yield {example for example, each in column.figures.items() if bool(each.errors) == (view.status == "error")}
    if view.slower is not None:
        yield {example for example, each in column.figures.items() if (each.latency or 0) > view.slower}


def _scoring(column: Column, key: str, wanted: str) -> Iterator[Key]:
    yield from (example for example, labels in column.labels.get(key, {}).items() if wanted in labels)
    if condition := _CONDITION.fullmatch(wanted):
        test, bound = _TESTS.get(condition[1], operator.eq), float(condition[2])
        yield from (example for example, score in column.scores.get(key, {}).items() if test(round(score, 9), bound))


def ordered(grid: Grid, view: View, examples: Sequence[Key]) -> list[Key]:
    ids = [each for each in grid.columns if view.of in (None, each)]
    keys = [view.key] if view.key else grid.scored_keys
    sign = -1 if view.order in ("improvement", "highest", "slowest") else 1
    ranks: dict[Key, float] = {}

    def rank_by(values: dict[Key, float], spread: float = 1) -> None:
        for example, value in values.items():
            rank = sign * value / spread
            ranks[example] = min(rank, ranks.get(example, rank))

    if view.order == "slowest":
        for each in ids:
            rank_by({example: its.latency or 0 for example, its in grid.columns[each].figures.items()})
    elif view.order in ("lowest", "highest"):
        for each in ids:
            for key in keys[:1]:
                rank_by(grid.columns[each].scores.get(key, {}))
        return sorted(examples, key=lambda example: ranks.get(example, float("inf")))
    elif view.order != "first":
        for each in () if view.key else ids:
            rank_by(grid.crash_gains.get(each, {}))
        for key in keys:
            for each in ids:
                rank_by(grid.gains.get((each, key), {}), grid.spread(key))
    # What changed comes before what did not, whichever way it went.
    changed = sorted(filter(ranks.__contains__, examples), key=ranks.__getitem__)
    return [*changed, *filterfalse(ranks.__contains__, examples)]
