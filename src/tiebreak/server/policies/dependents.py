"""The policies that depend on a dataset or a project."""

from collections.abc import Iterator
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal
from tiebreak.server.core.dependents import Dependents, Doomed
from tiebreak.server.core.errors import ApiError
from tiebreak.server.datasets.versions import resolve_version
from tiebreak.server.policies.store import StoredPolicy, list_policies
from tiebreak.server.traces.projects import list_projects


def find(conn: sa.Connection, who: Principal, doomed: Doomed) -> Iterator[Dependents]:
    stored = list_policies(conn, who.workspace_id)
    if doomed.kind == "dataset":
        testing = [each.release for each in stored if _dataset_of(conn, each) == doomed.id]
        yield Dependents("Policies that test releases on it", testing, forbids=True)
    elif doomed.kind == "project":
        for project in list_projects(conn, who.workspace_id, ids=[doomed.id]):
            watching = [
                each.release for each in stored if (watch := each.policy.watch) and watch.project == project.name
            ]
            yield Dependents("Policies that watch its traffic", watching)


def _dataset_of(conn: sa.Connection, stored: StoredPolicy) -> UUID | None:
    try:
        return resolve_version(conn, stored.workspace_id, stored.policy.dataset).dataset_id
    except ApiError:
        return None
