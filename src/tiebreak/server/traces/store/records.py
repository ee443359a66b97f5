"""What a `RunStore` takes and returns, besides `RunQuery` and `Run`.

In records that are made by the thousand, IDs are 16 bytes and times are microseconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from tiebreak.server.traces.packing import PackedRun, RunHeader
from tiebreak.server.traces.runs import Run
from tiebreak.server.traces.writes import RunWrite

RunStats = dict[str, Any]
"""As the API spells them: `run_count`, `error_rate`, `latency_p50`, `total_cost`, `feedback_stats` and so on."""


class RunAttachment(NamedTuple):
    name: str
    mime_type: str
    data: bytes


class AttachmentInfo(msgspec.Struct):
    run_key: int
    name: str
    id: UUID
    mime_type: str


class StoredRun(msgspec.Struct, gc=False):
    header: RunHeader
    content: RunWrite


class RunChange(msgspec.Struct, gc=False):
    packed: PackedRun
    """The whole run as it is to be. While its header names no project, it is a waiting patch, which no query finds."""
    replaces: StoredRun | None = None
    files: Sequence[RunAttachment] = ()
    """Added to those of the run that it replaces, or put in their place by name."""
    drops_old_files: bool = False


@dataclass(frozen=True)
class Thread:
    id: str
    stats: RunStats
    first_turn: Run
    last_turn: Run
    last_failed_turn: Run | None


class ExampleFigures(NamedTuple):
    """Latency, in seconds, and cost are means over the example's runs."""

    runs: int
    errors: int
    latency: float | None
    cost: float | None
    priced: int
    """How many of the runs have a cost."""
    unpriced: int
    """How many made a call with no price."""


@dataclass(frozen=True)
class ExampleResults:
    figures: dict[bytes, ExampleFigures]
    """In the order in which the examples were first run."""
    scores: dict[str, dict[bytes, float]]
    """By feedback key and example, the mean over the runs that did not crash."""
    labels: dict[str, dict[bytes, set[str]]]
    """Likewise, the values of feedback that has no score."""


class ServedPrompt(NamedTuple):
    prompt: str
    commit: str
    tag: str


class PromptUse(NamedTuple):
    commit: str
    tag: str | None
    at: datetime


class FinishedTrace(msgspec.Struct):
    root: RunHeader
    run_ids: list[bytes]
    prompts: list[ServedPrompt]
    """In order of first use."""
    is_partly_priced: bool
    """Whether it has a cost, and that leaves out a call with no price."""
