"""How an ID is stored. Masking at ingestion replaces it, or parts of it, by placeholders that carry a keyed hash."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import bulk
from tiebreak.server.privacy import settings
from tiebreak.server.privacy.masker import Masker
from tiebreak.server.traces.tables import labels

_TAGGED = re.compile(r"\[[A-Z][A-Z0-9_]*:([a-p]{12})\]")
_LONGEST_SEARCHED = 256
"""Of a longer ID, only the parts that start at its beginning or run to its end are recognised."""


def for_filter(
    conn: sa.Connection, workspace_id: UUID, project_keys: Sequence[int], keys: Collection[str], values: set[str]
) -> set[str]:
    """Return the values, with what masking made of them. Labels are searched only once the masks have changed."""
    if not (used := settings.masks_used(conn, workspace_id)):
        return values
    masker = settings.masker_for(conn, workspace_id)
    found = values | _computed(masker, used, keys, values)
    return found if used.keys() == {masker.version} else found | _stored(conn, masker, project_keys, keys, values)


def for_erasure(
    conn: sa.Connection, workspace_id: UUID, project_keys: Sequence[int], keys: Collection[str], value: str
) -> set[str]:
    """The same, and spaces around the ID do not count, whether they were typed or traced."""
    masker, values = settings.masker_for(conn, workspace_id), {value, value.strip()}
    computed = _computed(masker, settings.masks_used(conn, workspace_id), keys, values)
    return values | computed | _stored(conn, masker, project_keys, keys, {value.strip()}, ignore_spaces=True)


def _computed(masker: Masker, used: dict[str, list[str]], keys: Collection[str], values: set[str]) -> set[str]:
    """As today's masks write them, and as any earlier one wrote them whole. These hold after the traces have gone."""
    earlier = {name for version, names in used.items() if version != masker.version for name in names}
    fields = {field for key in keys or [""] for field in (key, key.rpartition(".")[2])}  # a.b may be nested
    today = {masker.text(value, field, tagged=True) for field in fields for value in values}
    return today | {masker.tagged(name, value) for name in earlier for value in values}


def _stored(
    conn: sa.Connection,
    masker: Masker,
    project_keys: Sequence[int],
    keys: Collection[str],
    values: set[str],
    ignore_spaces: bool = False,
) -> set[str]:
    """Removed patterns are not kept, but a placeholder's hash tells which part of a value it stands for."""
    parts = {masker.tag(part): part for value in values for part in _parts(value)}
    query = sa.select(labels.c.value).where(bulk.among(labels.c.project_key, project_keys))
    query = query.where(labels.c.is_tag == sa.false(), labels.c.name.in_(keys) if keys else sa.true())
    found = set()
    for stored in conn.scalars(query if ignore_spaces else query.where(labels.c.value.contains("]"))):
        original = _TAGGED.sub(lambda placeholder: parts.get(placeholder[1], placeholder[0]), stored)
        if (original.strip() if ignore_spaces else original) in values:
            found.add(stored)
    return found


def _parts(value: str) -> set[str]:
    cuts = range(len(value) + 1)
    if len(value) > _LONGEST_SEARCHED:
        return {part for cut in cuts for part in (value[:cut], value[cut:])}
    return {value[start:end] for start, end in combinations(cuts, 2)}
