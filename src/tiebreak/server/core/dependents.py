"""What depends on something that is about to be deleted, so that the confirmation can name it.

A button asks when it is pressed, and so names what there is by then:

    {{ forms.action("Delete project", "DELETE", …, confirm="…", dependents=("project", project.id)) }}

A feature answers with a `find(conn, who, doomed)` in its own `dependents.py`, listed in server/dependents.py. It reads
through its usual look-ups, so that it names nothing which is restricted.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from uuid import UUID

Kind = Literal["dataset", "project", "webhook", "connection"]


class Doomed(NamedTuple):
    kind: Kind
    id: UUID


class Dependents(NamedTuple):
    effect: str
    """What becomes of them, as a heading: "Rules that are deleted with it"."""
    names: Sequence[str]
    forbids: bool = False
    """Whether the deletion would be refused because of them."""
