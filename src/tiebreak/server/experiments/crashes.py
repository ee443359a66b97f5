"""What a run that crashed scores. Leaving it out would reward an application for crashing on the hard examples."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.feedback import lower_is_better, worst_scores
from tiebreak.server.traces import ExampleFigures


@dataclass(frozen=True)
class Scales:
    """What the workspace's feedback configs say of each key."""

    lower_is_better: set[str]
    worst_allowed: dict[str, float]

    @classmethod
    def read(cls, conn: sa.Connection, workspace_id: UUID) -> Self:
        return cls(lower_is_better(conn, workspace_id), worst_scores(conn, workspace_id))

    def worst(self, key: str, scores: Iterable[float]) -> float:
        """Without a bound in its config, a key is taken to run from 0 to 1, or as far as its scores do."""
        if key in self.lower_is_better:
            return max(self.worst_allowed.get(key, 1.0), max(scores, default=float("-inf")))
        return min(self.worst_allowed.get(key, 0.0), min(scores, default=float("inf")))


def crash_shares(figures: dict[bytes, ExampleFigures]) -> dict[bytes, float]:
    """For each example that crashed, the share of its runs that did."""
    return {example: each.errors / each.runs for example, each in figures.items() if each.errors}


def counting_crashes(
    answers: dict[str, dict[bytes, float]], figures: dict[bytes, ExampleFigures], scales: Scales
) -> dict[str, dict[bytes, float]]:
    """Given each example's mean over the runs that answered, return its mean over all of its runs."""
    crashes = crash_shares(figures)
    unanswered = [example for example, share in crashes.items() if share == 1]
    counted = {}
    for key, given in answers.items():
        worst, scores = scales.worst(key, given.values()), dict(given)
        for example in crashes.keys() & given.keys():
            scores[example] += crashes[example] * (worst - given[example])
        # A key that only a few answers have, such as people's spot checks, would be drowned by the crashes.
        if 2 * len(given) >= len(figures) - len(unanswered):
            scores |= dict.fromkeys(unanswered, worst)
        if scores:
            counted[key] = scores
    return counted
