"""The alerts that depend on a project or a webhook."""

from collections.abc import Iterator

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal
from tiebreak.server.core.dependents import Dependents, Doomed
from tiebreak.server.monitoring.rules import list_rules


def find(conn: sa.Connection, who: Principal, doomed: Doomed) -> Iterator[Dependents]:
    alerts, key = [each.rule for each in list_rules(conn, who.workspace_id)], str(doomed.id)
    yield Dependents("Alerts that will have nothing to watch", [each.name for each in alerts if each.project == key])
    yield Dependents("Alerts that are sent to it", [each.name for each in alerts if key in each.channels])
