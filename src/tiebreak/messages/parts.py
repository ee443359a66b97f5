"""A message and its parts, the same whichever shape they were read from."""

from typing import Any, Literal

from msgspec import Struct

from tiebreak.errors import TiebreakError
from tiebreak.messages.values import describe

Kind = Literal["text", "refusal", "thinking", "call", "result", "image", "media", "note", "unknown"]


class UnknownShape(TiebreakError):
    """A value had to be a message, and is not one."""


class Part(Struct, frozen=True):
    kind: Kind
    """`media` is audio, video or a file. A `note`, such as a citation, says nothing and calls nothing."""
    value: Any
    """The words, a call's arguments as they were given, a tool's result, an image's URL, or else the block."""
    name: str = ""
    """The tool's name. For an unknown part, a phrase that describes it."""
    id: str = ""
    """Ties a result to its call."""
    failed: bool = False
    hosted: bool = False
    """The provider runs this tool, so the application has no step for it."""
    aliases: tuple[str, ...] = ()
    """Other names that people know the tool by."""
    block: Any = None
    """What it was read from."""


class Message(Struct, frozen=True):
    role: str
    """system, developer, user, assistant, tool, or a role of the application's own."""
    parts: list[Part]
    name: str = ""
    call_id: str = ""
    bare: bool = False
    """It is made of calls or blocks that stood in no message."""

    def having(self, *kinds: Kind) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    @property
    def text(self) -> str:
        return "".join(part.value for part in self.having("text", "refusal"))


def unknown(value: Any, description: str | None = None) -> Part:
    return Part("unknown", value, description or describe(value), block=value)
