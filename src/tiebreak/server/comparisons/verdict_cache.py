"""Verdicts for pages, which many people may be watching. Tag moves never read these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from tiebreak.gate.report import Outcome, Summary
from tiebreak.server.comparisons import verdict
from tiebreak.server.context import Server
from tiebreak.server.errors import Invalid
from tiebreak.server.evidence import Comparison
from tiebreak.server.memo import Kept, Memo

_REST_FACTOR = 10
"""A running comparison is decided again only after this many times as long as deciding it took."""

FILTERS: Mapping[str, Callable[[Outcome], bool]] = {
    "regressed": lambda each: each.regressed,
    "critical": lambda each: each.critical,
    "contested": lambda each: each.contested,
    "errored": lambda each: each.errored,
    "wins": lambda each: each.winner == "candidate",
    "ties": lambda each: each.winner == "tie",
    "losses": lambda each: each.winner == "baseline",
}


@dataclass(frozen=True)
class CachedVerdict:
    revision: int
    summary: Summary
    outcomes: list[Outcome]
    """Worst first, and without held-out examples."""

    def narrowed(self, slice_name: str, rule_name: str) -> Sequence[Outcome]:
        """Keep the examples of one slice, and those that one rule's status is about."""
        found = [each for each in self.outcomes if slice_name in each.slices] if slice_name else self.outcomes
        named = {example for rule in self.summary.rules if rule.name == rule_name for example in rule.examples}
        return [each for each in found if each.example in named] if rule_name else found


def filter_outcomes(outcomes: Sequence[Outcome], name: str) -> Sequence[Outcome]:
    if name and name not in FILTERS:
        raise Invalid(f"show must be one of: {', '.join(FILTERS)}.")
    return [*filter(FILTERS[name], outcomes)] if name else outcomes


class VerdictCache:
    """Get the server's one with `server.service(VerdictCache)`. Only a running comparison's verdict can lag."""

    def __init__(self, server: Server) -> None:
        self._memo = Memo[CachedVerdict](size=32)

    def of(self, conn: sa.Connection, comparison: Comparison) -> CachedVerdict:
        def will_do(kept: Kept[CachedVerdict]) -> bool:
            is_current = kept.value.revision == comparison.revision
            return is_current or (comparison.running and kept.age < _REST_FACTOR * kept.took)

        key = (comparison.id, comparison.candidate_batch)  # a deleted comparison's ID can be used again
        return self._memo.get(
            key, lambda: CachedVerdict(comparison.revision, *verdict.assess(conn, comparison)), will_do
        )

    def summary(self, conn: sa.Connection, comparison: Comparison) -> Summary:
        return verdict.saved_summary(conn, comparison) or self.of(conn, comparison).summary
