"""What access tells other features, and what it asks of them."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal, Role
from tiebreak.server.hooks import Hook

ACCESS_CHANGED = "credentials"
"""The topic announced when a credential stops being valid, or what it may do or see changes."""
BLINDING_CHANGED = "withheld"


@dataclass(frozen=True)
class RoleChanging:
    who: Principal
    user_id: UUID
    role: Role | None
    """None for a member who is being removed."""


@dataclass(frozen=True, eq=False)
class Blinding:
    examples: frozenset[UUID] = frozenset()
    """Those whose answers are withheld, in reports and in every experiment."""
    queues: frozenset[UUID] = frozenset()
    """Those in which others' feedback on an item is withheld for as long as the item is open."""
    reviewer_id: UUID | None = None


FIND_BLINDING = Hook[Callable[[sa.Connection, Principal], Blinding]]("find what is withheld from a reviewer")
"""The answer is kept until its provider announces `BLINDING_CHANGED`."""
