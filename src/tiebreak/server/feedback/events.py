"""What later features hear about feedback, and what feedback asks of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.feedback.schemas import NewFeedback
from tiebreak.server.hooks import Hook

FIND_HIDDEN_RUNS = Hook[Callable[[sa.Connection, UUID, Collection[bytes]], set[bytes]]]("find hidden runs and projects")
"""Given IDs of a workspace's runs and traces, returns those that the caller may not see, and every such project's."""

MASK_FEEDBACK = Hook[Callable[[sa.Connection, UUID, Sequence[NewFeedback]], Sequence[NewFeedback]]]("mask feedback")
"""Given a workspace's new feedback, returns each item as it may be stored."""


@dataclass(frozen=True)
class FeedbackSaved:
    """One for each batch, holding only what was new or changed."""

    who: Principal
    items: Sequence[NewFeedback]


@dataclass(frozen=True)
class FeedbackRemoved:
    """Runs lost feedback, because it was deleted or sent again for another run."""

    who: Principal
    run_ids: Sequence[UUID]
