"""The alerts that depend on a project or a webhook, and the release watches that depend on a project."""

from collections.abc import Iterator
from datetime import timedelta

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.monitoring.alerts.rules import list_rules
from tiebreak.server.monitoring.release_watch.watches import settings_of
from tiebreak.server.policies import StoredPolicy, list_policies, live_projects
from tiebreak.server.prompts import list_tags
from tiebreak.server.traces import run_store

_RECENT = timedelta(days=30)


def alerts_using(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    alerts, key = [each.rule for each in list_rules(conn, who.workspace_id)], str(target.id)
    yield Dependents("Alerts that will have nothing to watch", [each.name for each in alerts if each.project == key])
    yield Dependents("Alerts that are sent to it", [each.name for each in alerts if key in each.channels])


def policies_using(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    """A watch that names no project depends on each one that its prompts' traffic goes to."""
    projects = [each for each in live_projects(conn, who.workspace_id) if each.id == target.id]
    store = run_store(conn, who.workspace_id)

    def has_traffic(stored: StoredPolicy) -> bool:
        return any(
            any(store.prompt_uses(projects, tag.prompt, [tag.commit], [tag.tag], clock.now() - _RECENT, most=1))
            for tag in list_tags(conn, who.workspace_id, stored.policy.prompts)
        )

    unpinned = [each for each in list_policies(conn, who.workspace_id) if projects and not settings_of(each).project]
    yield Dependents(
        "Policies that watch their prompts' traffic in it", [each.release for each in unpinned if has_traffic(each)]
    )
