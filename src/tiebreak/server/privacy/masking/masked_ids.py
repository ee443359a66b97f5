"""How an ID is stored. Masking at ingestion replaces it, or parts of it, by placeholders that carry a keyed hash."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.privacy import settings
from tiebreak.server.privacy.masking.masker import Masker
from tiebreak.server.traces import RunStore, run_store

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
    if used.keys() == {masker.version}:
        return found
    return found | _stored(run_store(conn, workspace_id), masker, project_keys, keys, values)


def for_erasure(
    conn: sa.Connection, workspace_id: UUID, project_keys: Sequence[int], keys: Collection[str], value: str
) -> set[str]:
    """The same, and spaces around the ID do not count, whether they were typed or traced."""
    masker, values = settings.masker_for(conn, workspace_id), {value, value.strip()}
    computed = _computed(masker, settings.masks_used(conn, workspace_id), keys, values)
    stored = _stored(run_store(conn, workspace_id), masker, project_keys, keys, {value.strip()}, ignore_spaces=True)
    return values | computed | stored


def _computed(masker: Masker, used: dict[str, list[str]], keys: Collection[str], values: set[str]) -> set[str]:
    """As today's masks write them, and as any earlier one wrote them whole. These hold after the traces have gone."""
    earlier = {name for version, names in used.items() if version != masker.version for name in names}
    fields = {field for key in keys or [""] for field in (key, key.rpartition(".")[2])}  # a.b may be nested
    today = {masker.text(value, field, tagged=True) for field in fields for value in values}
    return today | {masker.tagged(name, value) for name in earlier for value in values}


def _stored(
    store: RunStore,
    masker: Masker,
    project_keys: Sequence[int],
    keys: Collection[str],
    values: set[str],
    ignore_spaces: bool = False,
) -> set[str]:
    """Removed patterns are not kept, but a placeholder's hash tells which part of a value it stands for."""
    parts = {masker.tag(part): part for value in values for part in _parts(value)}
    found = set()
    for stored in store.metadata_values(project_keys, keys, containing="" if ignore_spaces else "]"):
        original = _TAGGED.sub(lambda placeholder: parts.get(placeholder[1], placeholder[0]), stored)
        if (original.strip() if ignore_spaces else original) in values:
            found.add(stored)
    return found


def _parts(value: str) -> set[str]:
    cuts = range(len(value) + 1)
    if len(value) > _LONGEST_SEARCHED:
        return {part for cut in cuts for part in (value[:cut], value[cut:])}
    return {value[start:end] for start, end in combinations(cuts, 2)}
