"""Whole traces in brief, read in bulk for those who count them. Values are the drivers' own."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeGuard
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server.core import bulk
from tiebreak.server.traces.rows import Row, body_json
from tiebreak.server.traces.tables import labels, projects, run_bodies, runs
from tiebreak.templates.serving import EARLIER_PROMPT

_BODIES_AT_ONCE = 500
_LONGEST_LABEL = 200


class Served(NamedTuple):
    prompt: str
    commit: str
    tag: str


class Outline(NamedTuple):
    root: Row
    run_ids: list[bytes]
    prompts: list[Served]
    """In order of first use."""


def traces_of(conn: sa.Connection, workspace_id: UUID, run_keys: Collection[int], ids: Collection[bytes]) -> set[bytes]:
    """Return the traces of these runs. Each of `ids` may be a run's or a trace's."""
    trace_id = sa.type_coerce(runs.c.trace_id, sa.LargeBinary)
    found: set[bytes | None] = set(conn.scalars(sa.select(trace_id).where(bulk.among(runs.c.key, run_keys))))
    named = map(Row.from_columns, bulk.rows_where(conn, runs.c.id, ids))
    found.update(row.trace_id for row in named if row.workspace_id == workspace_id.bytes)
    return {each for each in (*found, *ids) if each}


def finished_traces(conn: sa.Connection, workspace_id: UUID, trace_ids: Collection[bytes]) -> list[Outline]:
    """Leave out experiments, and traces whose root has not ended."""
    members: dict[tuple[int, bytes | None], list[Row]] = defaultdict(list)
    workspace = workspace_id.bytes
    for row in map(Row.from_columns, bulk.rows_where(conn, runs.c.trace_id, trace_ids)):
        if row.workspace_id == workspace and row.project_key is not None:
            members[row.project_key, row.trace_id].append(row)
    names_prompts = sa.exists().where(
        labels.c.project_key == projects.c.key, labels.c.is_tag == sa.false(), labels.c.name == "prompt_commit"
    )
    live = sa.select(projects.c.key, names_prompts).filter_by(reference_dataset_id=None)
    uses_prompts = dict(conn.execute(live.where(bulk.among(projects.c.key, {key for key, _ in members}))).all())
    finished = []
    for (project_key, _), its_runs in members.items():
        its_runs.sort(key=lambda row: (row.start_time, row.key))
        root = next((row for row in its_runs if row.parent_run_id is None), None)
        if project_key in uses_prompts and root and root.end_time is not None:
            finished.append((root, its_runs, uses_prompts[project_key]))
    served = _served(conn, [row.key for _, its_runs, labelled in finished if labelled for row in its_runs])
    outlines = []
    for root, its_runs, _ in finished:
        used: dict[str, Served] = {}
        for row in its_runs:
            for found in served.get(row.key, ()):
                used.setdefault(found.prompt, found)
        outlines.append(Outline(root, [row.id for row in its_runs], list(used.values())))
    return outlines


def _served(conn: sa.Connection, keys: list[int]) -> dict[int, list[Served]]:
    found = {}
    for start in range(0, len(keys), _BODIES_AT_ONCE):
        some = bulk.among(run_bodies.c.run_key, keys[start : start + _BODIES_AT_ONCE])
        bodies = sa.select(run_bodies.c.run_key, run_bodies.c.body).where(some)
        for key, compressed in conn.execute(bodies).all():
            if b'"prompt_commit"' in (text := body_json(compressed)):
                metadata = jsoncodec.loads(text).get("extra", {}).get("metadata") or {}
                found[key] = list(_prompts_in(metadata))
    return found


def _prompts_in(metadata: dict[str, Any]) -> Iterator[Served]:
    earlier = [
        (key.removeprefix(EARLIER_PROMPT), *value.partition(":")[::2])
        for key, value in metadata.items()
        if key.startswith(EARLIER_PROMPT) and isinstance(value, str)
    ]
    for name, commit, tag in (*earlier, map(metadata.get, ("prompt_name", "prompt_commit", "prompt_tag"))):
        if _is_label(name) and _is_label(commit):
            yield Served(name, commit, tag if _is_label(tag) else "")


def _is_label(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_LABEL and value.isprintable()
