"""The policies that depend on a dataset or a project."""

from collections.abc import Iterator
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.datasets import resolve_dataset
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.errors import ApiError
from tiebreak.server.policies.store import StoredPolicy, list_policies
from tiebreak.server.traces import list_projects


def find(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    stored = list_policies(conn, who.workspace_id)
    if target.kind == "dataset":
        testing = [each.release for each in stored if _dataset_of(conn, each) == target.id]
        yield Dependents("Policies that test releases on it", testing, forbids=True)
    elif target.kind == "project":
        for project in list_projects(conn, who.workspace_id, ids=[target.id]):
            watching = [
                each.release for each in stored if (watch := each.policy.watch) and watch.project == project.name
            ]
            yield Dependents("Policies that watch its traffic", watching)


def _dataset_of(conn: sa.Connection, stored: StoredPolicy) -> UUID | None:
    try:
        return resolve_dataset(conn, stored.workspace_id, stored.policy.dataset).dataset_id
    except ApiError:
        return None
