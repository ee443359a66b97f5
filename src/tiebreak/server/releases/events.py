"""What later features may react to."""

from dataclasses import dataclass

from tiebreak.server.access.roles import Principal
from tiebreak.server.policies.history import ReleaseMove
from tiebreak.server.policies.store import StoredPolicy


@dataclass(frozen=True)
class ReleaseMoved:
    """Emitted once for a promotion, rollback or change of canary, just before the prompts' own tags move."""

    who: Principal
    stored: StoredPolicy
    move: ReleaseMove
