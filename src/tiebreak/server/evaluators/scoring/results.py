"""What came of evaluating one run or thread."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from tiebreak.errors import TiebreakError
from tiebreak.judges.questions import NamedScore
from tiebreak.llm.completion import Completion


class FailureKind(Enum):
    FINAL = auto()
    """Trying this run again would end the same way."""
    TOO_SLOW = auto()
    """Final too, and so slow that a rule which meets nothing else should back off."""
    TRANSIENT = auto()
    """Worth a few more tries."""
    OUTAGE = auto()
    """No fault of this run, as far as is known."""
    OVER_CAP = auto()


class Unscorable(TiebreakError):
    def __init__(self, message: str, failure: FailureKind = FailureKind.FINAL, summary: str | None = None) -> None:
        super().__init__(message)
        self.failure, self.summary = failure, summary


@dataclass
class ScoringResult:
    scores: list[NamedScore] = field(default_factory=list)
    problem: str | None = None
    """It may quote the run, so it is stored only with the run's task."""
    summary: str | None = None
    """The problem in words that come from no run, for the rule and its incident."""
    failure: FailureKind | None = None
    retry_after: float = 0
    cost: float = 0
    messages: list[dict[str, Any]] = field(default_factory=list)
    """What a model was sent, less the corrections."""
    completion: Completion | None = None

    @classmethod
    def of_setup(cls, problem: str, failure: FailureKind) -> "ScoringResult":
        """For a problem that was found without looking at the run."""
        return cls(problem=problem, summary=problem, failure=failure)

    @classmethod
    def of_error(cls, error: Unscorable) -> "ScoringResult":
        return cls(problem=str(error), summary=error.summary, failure=error.failure)
