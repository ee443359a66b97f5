"""Naming who may see a project, dataset or queue, or change a prompt. `access/restrictions.py` enforces it."""

from collections.abc import Collection
from typing import Any, get_args
from uuid import UUID

import sqlalchemy as sa

from tiebreak.errors import did_you_mean
from tiebreak.server.access import (
    Principal,
    RestrictedKind,
    all_restricted_ids,
    copies_of_sources,
    detach_copy,
    list_members,
    list_restrictions,
    lock_members,
    member_label,
    record_audit,
    store_restriction,
)
from tiebreak.server.datasets import datasets
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.prompts import prompts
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


def find(conn: sa.Connection, workspace_id: UUID, kind: RestrictedKind, name_or_id: str) -> tuple[UUID, str]:
    names = names_of(conn, workspace_id, kind)
    matching = [each for each in names.items() if name_or_id in (str(each[0]), each[1])]
    if not matching:
        hint = " To restrict an experiment, restrict its dataset." if kind == "project" else ""
        raise NotFound(f"There is no {kind} {name_or_id!r}.{did_you_mean(name_or_id, names.values()) or hint}")
    return min(matching, key=lambda each: str(each[0]) != name_or_id)


def list_restricted(conn: sa.Connection, workspace_id: UUID) -> list[dict[str, Any]]:
    stored = list_restrictions(conn, workspace_id)
    everyone = list_members(conn, workspace_id, with_services=True)
    return [
        {"kind": kind, "id": key, "name": name, "people": [each for each in everyone if each["id"] in named]}
        for kind in _KINDS
        for key, name in names_of(conn, workspace_id, kind).items()
        if (named := stored.get((kind, key))) is not None
    ]


def named_people(conn: sa.Connection, workspace_id: UUID) -> list[tuple[UUID, list[UUID]]]:
    """Changes whenever any restriction does."""
    return sorted((key, sorted(named)) for (_, key), named in list_restrictions(conn, workspace_id).items())


def list_followers(conn: sa.Connection, workspace_id: UUID) -> list[dict[str, Any]]:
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


def restrict(
    tx: Transaction, who: Principal, kind: RestrictedKind, name_or_id: str, people: Collection[UUID] | None
) -> None:
    """Owners need no naming, so an empty list leaves it to them. None opens it to everyone again."""
    lock_members(tx, who.workspace_id)
    key, name = find(tx.conn, who.workspace_id, kind, name_or_id)
    everyone = {each["id"]: each for each in list_members(tx.conn, who.workspace_id, with_services=True)}
    for stranger in set(people or ()) - everyone.keys():
        raise Invalid(f"people: {stranger} is neither a member of this workspace nor the user of a CI key.")
    if kind == "dataset" or people is None:  # a prompt's named owners say nothing of who may read it
        detach_copy(tx, who.workspace_id, key, all_restricted_ids(tx.conn, who.workspace_id))
    store_restriction(tx, who.workspace_id, kind, key, people)
    if people is None:
        record_audit(tx, who, f"{kind}.unrestrict", name, id=key)
    else:
        record_audit(tx, who, f"{kind}.restrict", name, id=key, to=[member_label(everyone[each]) for each in people])
