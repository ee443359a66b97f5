from dataclasses import dataclass
from uuid import UUID


@dataclass(frozen=True)
class PrivacyChanged:
    workspace_id: UUID
