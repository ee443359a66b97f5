"""What later features may react to. Both come after the verdict has been stored."""

from dataclasses import dataclass

from tiebreak.gate.report import Summary
from tiebreak.server.access import Principal
from tiebreak.server.evidence import Comparison


@dataclass(frozen=True)
class ComparisonDecided:
    """A runner has finished with a comparison, or it has been decided again since."""

    who: Principal
    comparison: Comparison
    summary: Summary


@dataclass(frozen=True)
class VerdictChanged(ComparisonDecided):
    """Comes first, and only if the verdict is the comparison's first or differs from its last."""
