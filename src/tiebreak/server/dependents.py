"""What depends on something that is about to be deleted, so that the confirmation can name it.

A button asks when it is pressed, and so names what there is by then:

    {{ forms.action("Delete project", "DELETE", …, confirm="…", dependents=("project", project.id)) }}

A feature answers with a `find(conn, who, target)` in its own `dependents.py`, passed as `Feature(dependents=…)`.
It reads through its usual look-ups, so that it names nothing which is restricted.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

DeletableKind = Literal["dataset", "project", "webhook", "connection"]


@dataclass(frozen=True)
class DeletionTarget:
    kind: DeletableKind
    id: UUID


@dataclass(frozen=True)
class Dependents:
    effect: str
    """What becomes of them, as a heading: "Rules that are deleted with it"."""
    names: Sequence[str]
    forbids: bool = False
    """Whether the deletion would be refused because of them."""


FindDependents = Callable[..., Iterable[Dependents]]
