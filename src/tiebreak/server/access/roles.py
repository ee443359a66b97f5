"""Who may do what."""

from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

from tiebreak.server.errors import Forbidden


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
    ADMINISTER = "change policies, members, keys or settings"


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

PEOPLES_ROLES = (Role.OWNER, Role.EDITOR, Role.REVIEWER, Role.VIEWER)


def lesser_role(one: Role, other: Role) -> Role | None:
    """Return the role that may do nothing beyond the other, if either is such."""
    return next((a for a, b in ((one, other), (other, one)) if PERMISSIONS[a] <= PERMISSIONS[b]), None)


@dataclass(frozen=True)
class Principal:
    """The caller of an operation."""

    workspace_id: UUID
    user_id: UUID
    credential_id: UUID | None
    name: str
    role: Role
    in_person: bool = False
    """Signed in as themselves, rather than holding a key of theirs, which could have been handed to anyone."""
    hidden: frozenset[UUID] = frozenset()
    """The projects, datasets and queues that are restricted to others."""

    def require_in_person(self, what: str) -> None:
        if not self.in_person:
            raise Forbidden(f"A key cannot {what}, nor can a link made with one. Sign in as yourself.")

    def can(self, permission: Permission) -> bool:
        return permission in PERMISSIONS[self.role]

    def require(self, permission: Permission) -> None:
        if not self.can(permission):
            allowed = " or ".join(role for role in Role if permission in PERMISSIONS[role])
            raise Forbidden(f"The role {self.role} may not {permission}. That takes the role {allowed}.")
