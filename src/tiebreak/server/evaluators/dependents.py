"""The rules that depend on a dataset, a project or a webhook."""

from collections.abc import Iterator

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.evaluators.rules import list_rules


def find(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    rules = list_rules(conn, who.workspace_id)
    yield Dependents("Rules that are deleted with it", [each.name for each in rules if each.source_id == target.id])
    adding = [each.name for each in rules if each.settings.add_to_dataset_id == target.id != each.source_id]
    yield Dependents("Rules that can no longer add to it", adding)
    yield Dependents("Rules that call it", [each.name for each in rules if str(target.id) in each.channel_ids])
