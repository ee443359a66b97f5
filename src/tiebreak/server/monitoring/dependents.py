"""The alerts that depend on a project or a webhook."""

from collections.abc import Iterator

import sqlalchemy as sa

from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.monitoring.rules import list_rules


def find(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    alerts, key = [each.rule for each in list_rules(conn, who.workspace_id)], str(target.id)
    yield Dependents("Alerts that will have nothing to watch", [each.name for each in alerts if each.project == key])
    yield Dependents("Alerts that are sent to it", [each.name for each in alerts if key in each.channels])
