from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict
from uuid import UUID

from tiebreak.gate.findings import Verdict
from tiebreak.gate.policy import Policy


@dataclass(frozen=True)
class StoredPolicy:
    workspace_id: UUID
    release: str
    version: int
    policy: Policy
    author: str
    created_at: datetime


class PolicySaved(TypedDict):
    version: int
    changed: bool
    difference: str | None


class RecordedAttempt(TypedDict):
    """A `gate.report.Attempt`, as the JSON in which a move keeps it."""

    id: str
    candidate: str
    number: int
    verdict: Verdict
    reason: str | None
    started_by: str
    started_at: str
