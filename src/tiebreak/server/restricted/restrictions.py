"""Lists what is restricted, and what could be, by name. `access/visibility/` enforces it."""

from typing import get_args
from uuid import UUID

import sqlalchemy as sa

from tiebreak.errors import did_you_mean
from tiebreak.server.access import RestrictedKind, copies_of_sources, list_members, list_restrictions
from tiebreak.server.datasets import datasets
from tiebreak.server.errors import NotFound
from tiebreak.server.prompts import prompts
from tiebreak.server.restricted.schemas import RestrictedCopy, RestrictedResource
from tiebreak.server.reviews import queues_table
from tiebreak.server.traces import list_projects

_KINDS: tuple[RestrictedKind, ...] = get_args(RestrictedKind)
_TABLES: dict[RestrictedKind, sa.Table] = {"dataset": datasets, "queue": queues_table, "prompt": prompts}


def names_of(conn: sa.Connection, workspace_id: UUID, kind: RestrictedKind) -> dict[UUID, str]:
    """Experiments are left out: they follow their dataset."""
    if kind == "project":
        found = list_projects(conn, workspace_id, is_experiment=False, with_hidden=True)
        return {project.id: project.name for project in sorted(found, key=lambda project: project.name)}
    table = _TABLES[kind]
    query = sa.select(table.c.id, table.c.name).filter_by(workspace_id=workspace_id).order_by(table.c.name)
    return dict(conn.execute(query).all())


def find_resource(conn: sa.Connection, workspace_id: UUID, kind: RestrictedKind, name_or_id: str) -> tuple[UUID, str]:
    names = names_of(conn, workspace_id, kind)
    matching = [each for each in names.items() if name_or_id in (str(each[0]), each[1])]
    if not matching:
        hint = " To restrict an experiment, restrict its dataset." if kind == "project" else ""
        raise NotFound(f"There is no {kind} {name_or_id!r}.{did_you_mean(name_or_id, names.values()) or hint}")
    return min(matching, key=lambda each: str(each[0]) != name_or_id)


def list_restricted(conn: sa.Connection, workspace_id: UUID) -> list[RestrictedResource]:
    stored = list_restrictions(conn, workspace_id)
    everyone = list_members(conn, workspace_id, with_services=True)
    return [
        {"kind": kind, "id": key, "name": name, "people": [each for each in everyone if each.id in named]}
        for kind in _KINDS
        for key, name in names_of(conn, workspace_id, kind).items()
        if (named := stored.get((kind, key))) is not None
    ]


def named_people(conn: sa.Connection, workspace_id: UUID) -> list[tuple[UUID, list[UUID]]]:
    """Changes whenever any restriction does."""
    return sorted((key, sorted(named)) for (_, key), named in list_restrictions(conn, workspace_id).items())


def list_restricted_copies(conn: sa.Connection, workspace_id: UUID) -> list[RestrictedCopy]:
    """Return the datasets and prompts that are restricted because they hold text from something that is."""
    sources = {key for kind, key in list_restrictions(conn, workspace_id) if kind != "prompt"}
    found = copies_of_sources(conn, workspace_id, sources)
    names = {kind: names_of(conn, workspace_id, kind) for kind in _KINDS} if found else {}
    every = {key: name for named in names.values() for key, name in named.items()}
    return [
        {"kind": kind, "id": key, "name": name, "follows": every.get(found[key], "something that was deleted")}
        for kind, named in names.items()
        for key, name in named.items()
        if key in found
    ]
