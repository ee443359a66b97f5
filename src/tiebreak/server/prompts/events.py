"""What later features may veto or react to. Prompts are named, and commits are full hashes."""

from dataclasses import dataclass
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, Field

from tiebreak.gate.units import without_spaces
from tiebreak.server.access.roles import Principal

Kind = Literal["move", "promote", "rollback", "pause"]
"""Routes of this feature only ever pass `move`."""
Reason = Annotated[
    str | None,
    Field(max_length=2000),
    AfterValidator(lambda text: text.strip() if without_spaces(text or "") else None),
]
"""Why a tag moved. White space is no reason."""


@dataclass
class TagMoving:
    who: Principal
    prompt: str
    tag: str
    commit: str
    previous: str | None
    kind: Kind
    """A guard that finds evidence for a plain move makes it a promotion."""
    beside: str | None = None
    """For the tag `canary`: the tag whose traffic it shares."""
    percent: float | None = None
    reason: str | None = None
    from_page: bool = False


@dataclass(frozen=True)
class TagMoved:
    who: Principal
    prompt: str
    tag: str
    commit: str
    previous: str | None
    kind: Kind
    number: int


@dataclass(frozen=True)
class TagDeleting:
    """Also emitted when a canary ends, and for each tag of a prompt that is being deleted."""

    who: Principal
    prompt: str
    tag: str
    previous: str
    kind: Kind = "move"


@dataclass(frozen=True)
class PromptDeleting:
    who: Principal
    prompt: str


@dataclass(frozen=True)
class PromptArchiving:
    """Archiving only hides a prompt from lists: it is still served."""

    who: Principal
    prompt: str


@dataclass(frozen=True)
class CommitCreated:
    who: Principal
    prompt: str
    commit: str
    parent: str | None
    skip_webhooks: bool | tuple[UUID, ...] = False
    """All of them, or some."""
