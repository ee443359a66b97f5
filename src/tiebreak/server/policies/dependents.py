"""The policies that depend on a dataset or a project."""

from collections.abc import Iterator

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.policies.datasets import policies_on_dataset
from tiebreak.server.policies.store import list_policies
from tiebreak.server.traces import list_projects


def find(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    if target.kind == "dataset":
        testing = [each.release for each in policies_on_dataset(conn, who.workspace_id, target.id)]
        yield Dependents("Policies that test releases on it", testing, forbids=True)
    elif target.kind == "project":
        for project in list_projects(conn, who.workspace_id, ids=[target.id]):
            stored = list_policies(conn, who.workspace_id)
            watching = [each.release for each in stored if (on := each.policy.watch) and on.project == project.name]
            yield Dependents("Policies that watch its traffic", watching)
