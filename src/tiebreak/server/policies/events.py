from dataclasses import dataclass

from tiebreak.server.access import Principal
from tiebreak.server.policies.schemas import StoredPolicy


@dataclass(frozen=True)
class PolicyStored:
    who: Principal
    stored: StoredPolicy
    previous: StoredPolicy | None
