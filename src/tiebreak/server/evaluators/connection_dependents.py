"""The evaluators that call their model through a connection."""

from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.evaluators.definitions import Decision, Judge
from tiebreak.server.evaluators.judging import judge_for
from tiebreak.server.evaluators.store import list_evaluators
from tiebreak.server.models import choose_connection, list_model_connections


def find(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    if target.kind != "connection":
        return
    stored, names = list_model_connections(conn, who.workspace_id), []
    for evaluator in list_evaluators(conn, who.workspace_id):
        if isinstance(definition := evaluator.definition, Judge | Decision):
            with suppress(TiebreakError):  # it cannot run as it is, so it loses nothing
                model = definition.model or judge_for(conn, who.workspace_id, definition).prompt.template.model
                if model and choose_connection(stored, model, definition.playground_settings_id).id == target.id:
                    names.append(evaluator.name)
    yield Dependents("Evaluators that call their model through it", names)
