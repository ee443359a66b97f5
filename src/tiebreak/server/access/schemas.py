"""The bodies of requests to access, then its replies."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID

from msgspec import Meta, Struct
from pydantic import BaseModel, Field, StringConstraints

from tiebreak.server.access.roles import Role
from tiebreak.server.http.router import Limit, Name, UtcTime

Email = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=254, pattern=r"^\s*[^@\s]+@[^@\s]+\s*$")
]
Password = Annotated[str, Field(max_length=1000)]
AuditFormat = Literal["csv", "jsonl"]
# For replies: OpenAPI has room for one schema named Role, which is that of requests.
RoleName = Annotated[str, Meta(extra_json_schema={"enum": [role.value for role in Role]})]


class NameRequest(BaseModel):
    name: Name


class NewWorkspace(NameRequest):
    with_key: bool = False
    """Also return an owner's key for it."""


class NewKey(NameRequest):
    role: Role
    expires_at: UtcTime | None = None
    days: Annotated[int, Field(ge=1, le=3650)] | None = None
    """Another way to give `expires_at`."""


class KeyRotation(BaseModel):
    grace_hours: Annotated[float, Field(ge=0, le=24 * 90)] = 0
    """How long the old key goes on working."""


class RoleChange(BaseModel):
    role: Role


class NewMemberInvitation(RoleChange):
    email: Email


class PasswordChange(BaseModel):
    password: Password
    current: Password | None = None
    email: Email | None = None
    """Only for the first owner, who starts without one."""


class PasswordSignIn(BaseModel):
    email: Email
    password: Password


class JoinRequest(BaseModel):
    name: Name | None = None
    password: Password


class AuditFilters(BaseModel):
    action: Name | None = None
    """Such as `key.create`, or `key` for all of that kind."""
    actor: Name | None = None
    """A part of the name or email."""
    subject: Name | None = None
    since: UtcTime | None = None
    until: UtcTime | None = None
    before: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """The last ID of the previous page."""


class AuditPageQuery(AuditFilters):
    limit: Limit = 100


class AuditExportQuery(AuditFilters):
    format: AuditFormat = "csv"


class WorkspaceSettings(TypedDict):
    id: UUID
    display_name: str
    created_at: datetime
    tenant_handle: None


class WorkspaceMembership(Struct, frozen=True):
    id: UUID
    name: str
    role: RoleName


class CreatedWorkspace(TypedDict):
    id: UUID
    name: str
    key: str | None


class CallerIdentity(TypedDict):
    workspace_id: UUID
    user_id: UUID
    name: str
    role: RoleName


class ApiKey(Struct, frozen=True):
    id: UUID
    name: str
    role: RoleName
    user_id: UUID
    created_at: datetime
    expires_at: datetime | None
    holder: str | None
    """The person whom it acts as. A CI or application key has none."""


class CreatedApiKey(Struct, frozen=True):
    id: UUID
    key: str
    name: str
    role: RoleName
    user_id: UUID
    expires_at: datetime | None


class Member(Struct, frozen=True):
    id: UUID
    name: str
    email: str | None
    role: RoleName
    has_password: bool
    has_sso: bool

    @property
    def label(self) -> str:
        return self.email or self.name


class PendingInvitation(Struct, frozen=True):
    id: UUID
    workspace_id: UUID
    email: str
    role: RoleName
    created_at: datetime
    expires_at: datetime


class CreatedAccountLink(Struct, frozen=True):
    """An invitation, or with no role, a link that resets a password."""

    id: UUID
    email: str
    role: RoleName | None
    expires_at: datetime
    url: str


class SignInUrl(TypedDict):
    url: str


class SignedIn(TypedDict):
    workspace_id: UUID


class AuditEntry(Struct, frozen=True):
    id: int
    workspace_id: UUID
    actor: str
    user_id: UUID
    credential_id: UUID | None
    action: str
    subject: str
    details: dict[str, Any]
    created_at: datetime
    email: str | None
