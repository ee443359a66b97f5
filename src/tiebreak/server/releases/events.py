"""What later features may react to."""

from dataclasses import dataclass

from tiebreak.server.access import Principal
from tiebreak.server.policies import ReleaseMove, StoredPolicy


@dataclass(frozen=True)
class ReleaseMoved:
    """Emitted once for a promotion, rollback or change of canary, just before the prompts' own tags move."""

    who: Principal
    stored: StoredPolicy
    move: ReleaseMove
