"""Hooks: how a feature asks a later one, which it may not import, for an answer.

An event tells any number of listeners what a transaction does. A hook has one provider, and returns a value:

    CHOOSE_MASK = Hook[Callable[[sa.Connection, UUID], Mask | None]]("choose a mask")  # in the earlier feature
    Feature(hooks=[CHOOSE_MASK.provided_by(choose_mask)])  # in the later one
    mask = db.provider(CHOOSE_MASK)(conn, workspace_id)
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Hook(Generic[Function]):
    purpose: str

    def provided_by(self, function: Function) -> "Provider":
        return Provider(self, function)


@dataclass(frozen=True)
class Provider:
    hook: Hook[Any]
    function: Callable[..., Any]
