from typing import Annotated, TypedDict
from uuid import UUID

from pydantic import BaseModel, Field

from tiebreak.server.access import Member, RestrictedKind
from tiebreak.server.http.router import Name


class RestrictionRequest(BaseModel):
    kind: RestrictedKind
    name: Name
    """Or its ID."""
    people: Annotated[list[UUID], Field(max_length=10_000)] | None
    """The IDs of members, or the `user_id` of CI keys. Null lifts the restriction."""


class RestrictedResource(TypedDict):
    kind: RestrictedKind
    id: UUID
    name: str
    people: list[Member]


class RestrictedCopy(TypedDict):
    kind: RestrictedKind
    id: UUID
    name: str
    follows: str
