"""A dataset's versions, each named by its time, and the tags that point at them."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

import sqlalchemy as sa

from tiebreak.errors import did_you_mean
from tiebreak.server import access, clock
from tiebreak.server.datasets.catalog import Dataset, find_dataset, lock_dataset
from tiebreak.server.datasets.events import DatasetTagMoving
from tiebreak.server.datasets.tables import dataset_tags, dataset_versions, datasets
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Invalid, NotFound

LATEST = "latest"

# Versions fall on whole milliseconds, so that a JavaScript Date names one exactly.
_TICK = timedelta(milliseconds=1)
_LONGEST_REFERENCE = 1000

VersionRef = datetime | str | None
"""A time, a time in ISO format, a tag, or None for the latest version."""


@dataclass(frozen=True)
class PinnedDataset:
    dataset_id: UUID
    name: str
    as_of: datetime


@dataclass(frozen=True)
class DatasetVersion:
    as_of: datetime
    tags: list[str]
    author: str
    example_count: int
    added: int
    modified: int
    removed: int


def resolve_dataset(conn: sa.Connection, workspace_id: UUID, ref: str) -> PinnedDataset:
    """Pin "name", "name:tag" or "name:time"; an ID may stand for the name. Names and tags may hold colons."""
    if len(ref) > _LONGEST_REFERENCE:
        raise Invalid(f"A dataset reference may have at most {_LONGEST_REFERENCE} characters.")
    readings = [(ref, None)] + [(ref[:at], ref[at + 1 :]) for at, letter in enumerate(ref) if letter == ":"]
    found: list[PinnedDataset] = []
    failure: Exception | None = None
    for name, version in readings:
        with access.restrictions_lifted():  # a reference must mean the same to everyone
            dataset = _by_id_or_name(conn, workspace_id, name)
        if dataset and dataset.id in access.hidden_ids():
            raise access.dataset_refusal(conn, workspace_id, dataset.id, dataset.name)
        if dataset:
            try:
                found.append(PinnedDataset(dataset.id, dataset.name, require_dataset_version(conn, dataset, version)))
            except NotFound as error:
                failure = failure or error
    if len(found) > 1:  # choosing would let a new dataset's name take over a policy's reference
        first, second = found[0].name, found[1].name
        raise Conflict(f"{ref!r} could mean the dataset {first!r} or a tag of {second!r}. Use the dataset's ID.")
    if found:
        return found[0]
    known = sa.select(datasets.c.name).filter_by(workspace_id=workspace_id).where(*access.where_visible(datasets.c.id))
    names = conn.scalars(known).all()
    hint = next((hint for name, _ in readings[:3] if (hint := did_you_mean(name, names))), "")
    raise failure or NotFound(f"There is no dataset named {ref!r}.{hint}")


def dataset_version_at(conn: sa.Connection, dataset: Dataset, ref: VersionRef) -> datetime | None:
    """Return the version that a tag names or that was current at a time; None before the first."""
    if ref is None or ref == LATEST:
        return dataset.latest_version
    if isinstance(ref, str):
        if tagged := _tagged_version(conn, dataset.id, ref):
            return tagged
        if (moment := clock.parse(ref)) is None:
            hint = did_you_mean(ref, tags_of(conn, dataset.id))
            raise NotFound(f"The dataset {dataset.name!r} has no tag {ref!r}.{hint}")
        ref = moment
    as_of = dataset_versions.c.as_of
    query = sa.select(as_of).filter_by(dataset_id=dataset.id).where(as_of <= ref).order_by(as_of.desc()).limit(1)
    version: datetime | None = conn.scalar(query)
    return version


def require_dataset_version(conn: sa.Connection, dataset: Dataset, ref: VersionRef) -> datetime:
    if version := dataset_version_at(conn, dataset, ref):
        return version
    if dataset.latest_version is None:
        raise _no_versions(dataset)
    raise NotFound(f"The dataset {dataset.name!r} had no examples yet at {ref}.")


def tags_of(conn: sa.Connection, dataset_id: UUID) -> dict[str, datetime]:
    query = sa.select(dataset_tags.c.name, dataset_tags.c.as_of).filter_by(dataset_id=dataset_id)
    return dict(sorted((name, as_of) for name, as_of in conn.execute(query)))


def list_versions(
    conn: sa.Connection,
    dataset: Dataset,
    *,
    until: datetime | None = None,
    search: str | None = None,
    offset: int = 0,
    limit: int = 100,
) -> list[DatasetVersion]:
    """Return versions, newest first; `search` keeps those with a tag that holds the text."""
    tags: dict[datetime | None, list[str]] = {dataset.latest_version: [LATEST]}
    for tag, as_of in tags_of(conn, dataset.id).items():
        tags.setdefault(as_of, []).append(tag)
    query = dataset_versions.select().filter_by(dataset_id=dataset.id).order_by(dataset_versions.c.as_of.desc())
    if until:
        query = query.where(dataset_versions.c.as_of <= until)
    if search:
        wanted = [as_of for as_of in tags if any(search.casefold() in tag.casefold() for tag in tags[as_of])]
        query = query.where(dataset_versions.c.as_of.in_(wanted))
    return [
        DatasetVersion(
            row.as_of, tags.get(row.as_of, []), row.author, row.example_count, row.added, row.modified, row.removed
        )
        for row in conn.execute(query.offset(offset).limit(limit))
    ]


def read_version(conn: sa.Connection, dataset: Dataset, ref: VersionRef) -> DatasetVersion:
    return list_versions(conn, dataset, until=require_dataset_version(conn, dataset, ref), limit=1)[0]


def add_version(
    tx: Transaction, who: access.Principal, dataset: Dataset, added: int = 0, modified: int = 0, removed: int = 0
) -> datetime:
    """Record a version of a locked dataset, later than every other even if the clock has gone back."""
    now = clock.now()
    as_of = max(now, dataset.latest_version or now)
    as_of += _TICK - timedelta(microseconds=as_of.microsecond % 1000)
    count = dataset.example_count + added - removed
    version = {"dataset_id": dataset.id, "workspace_id": dataset.workspace_id, "as_of": as_of, "author": who.name}
    counts = {"example_count": count, "added": added, "modified": modified, "removed": removed}
    tx.conn.execute(dataset_versions.insert(), version | counts)
    summary = {"latest_version": as_of, "modified_at": as_of, "example_count": count}
    tx.conn.execute(datasets.update().filter_by(id=dataset.id), summary)
    # A time that the caller notes after the reply must not fall before the version.
    tx.on_commit(lambda: time.sleep(max(0, min(as_of - clock.now(), _TICK).total_seconds())))
    return as_of


def set_tag(tx: Transaction, who: access.Principal, dataset_id: UUID, tag: str, ref: VersionRef) -> datetime:
    """Create or move a tag. A time before the first version pins the first."""
    if tag == LATEST or (len(tag) > len("2000-01-01") and clock.parse(tag)):
        raise Invalid(f"A tag cannot be called {tag!r}, which already names a version.")
    dataset = lock_dataset(tx, who.workspace_id, dataset_id)
    first = sa.select(sa.func.min(dataset_versions.c.as_of)).filter_by(dataset_id=dataset.id)
    as_of: datetime | None = dataset_version_at(tx.conn, dataset, ref) or tx.conn.scalar(first)
    if as_of is None:
        raise _no_versions(dataset)
    if as_of != (old := _tagged_version(tx.conn, dataset.id, tag)):
        tx.emit(DatasetTagMoving(who, dataset.id, dataset.name, tag, old, as_of))
        key = {"dataset_id": dataset.id, "name": tag}
        tx.upsert(dataset_tags, key, {"as_of": as_of}, workspace_id=dataset.workspace_id)
        access.record_audit(tx, who, "dataset.tag", dataset.name, dataset_id=dataset.id, tag=tag, old=old, new=as_of)
    return as_of


def delete_tag(tx: Transaction, who: access.Principal, dataset_id: UUID, tag: str) -> None:
    dataset = lock_dataset(tx, who.workspace_id, dataset_id)
    if (old := _tagged_version(tx.conn, dataset.id, tag)) is None:
        raise NotFound(f"The dataset {dataset.name!r} has no tag {tag!r}.")
    tx.emit(DatasetTagMoving(who, dataset.id, dataset.name, tag, old, None))
    tx.conn.execute(dataset_tags.delete().filter_by(dataset_id=dataset.id, name=tag))
    access.record_audit(tx, who, "dataset.untag", dataset.name, dataset_id=dataset.id, tag=tag, old=old)


def _by_id_or_name(conn: sa.Connection, workspace_id: UUID, text: str) -> Dataset | None:
    with suppress(ValueError):
        if dataset := find_dataset(conn, workspace_id, id=UUID(text)):
            return dataset
    return find_dataset(conn, workspace_id, name=text)


def _tagged_version(conn: sa.Connection, dataset_id: UUID, tag: str) -> datetime | None:
    version: datetime | None = conn.scalar(sa.select(dataset_tags.c.as_of).filter_by(dataset_id=dataset_id, name=tag))
    return version


def _no_versions(dataset: Dataset) -> NotFound:
    return NotFound(f"The dataset {dataset.name!r} has no version yet. Add examples to it first.")
