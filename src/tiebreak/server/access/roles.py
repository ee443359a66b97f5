"""Who may do what."""

from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

from tiebreak.server.core.errors import Forbidden


class Permission(StrEnum):
    """Each value completes the sentence "The role viewer may not …"."""

    IDENTIFY = "identify itself"
    READ = "read this workspace"
    PULL_PROMPTS = "pull prompts"
    WRITE_TRACES = "write traces"
    WRITE_FEEDBACK = "write feedback"
    REVIEW = "review"
    EDIT = "change datasets, prompts or projects"
    RECORD_EVIDENCE = "record release evidence"
    PROMOTE = "promote to the last gated tag"
    ADMINISTER = "change policies, keys or approvals"


_VIEW = {Permission.IDENTIFY, Permission.READ, Permission.PULL_PROMPTS}
_EDIT = _VIEW | {Permission.WRITE_TRACES, Permission.WRITE_FEEDBACK, Permission.EDIT}


class Role(StrEnum):
    OWNER = "owner"
    CI = "ci"
    EDITOR = "editor"
    REVIEWER = "reviewer"
    VIEWER = "viewer"
    APPLICATION = "application"


PERMISSIONS = {
    Role.OWNER: set(Permission),
    Role.CI: _EDIT | {Permission.RECORD_EVIDENCE, Permission.PROMOTE},
    Role.EDITOR: _EDIT | {Permission.REVIEW},
    Role.REVIEWER: {Permission.IDENTIFY, Permission.REVIEW},
    Role.VIEWER: _VIEW,
    Role.APPLICATION: {
        Permission.IDENTIFY,
        Permission.PULL_PROMPTS,
        Permission.WRITE_TRACES,
        Permission.WRITE_FEEDBACK,
    },
}


@dataclass(frozen=True)
class Principal:
    """The caller of an operation."""

    workspace_id: UUID
    user_id: UUID
    credential_id: UUID | None
    name: str
    role: Role

    def can(self, permission: Permission) -> bool:
        return permission in PERMISSIONS[self.role]

    def require(self, permission: Permission) -> None:
        if not self.can(permission):
            allowed = " or ".join(role for role in Role if permission in PERMISSIONS[role])
            raise Forbidden(f"The role {self.role} may not {permission}. That takes the role {allowed}.")
