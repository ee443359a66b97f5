"""The rules that depend on a dataset, a project or a webhook, and the evaluators that depend on a connection."""

from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.server.access import Principal
from tiebreak.server.dependents import DeletionTarget, Dependents
from tiebreak.server.evaluators.definitions import ModelEvaluator
from tiebreak.server.evaluators.rules.rules import list_rules
from tiebreak.server.evaluators.scoring.judges import judge_for
from tiebreak.server.evaluators.store import list_evaluators
from tiebreak.server.models import choose_connection, list_model_connections


def rules_using(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    rules = list_rules(conn, who.workspace_id)
    yield Dependents("Rules that are deleted with it", [each.name for each in rules if each.source_id == target.id])
    adding = [each.name for each in rules if each.settings.add_to_dataset_id == target.id != each.source_id]
    yield Dependents("Rules that can no longer add to it", adding)
    yield Dependents("Rules that call it", [each.name for each in rules if str(target.id) in each.channel_ids])


def evaluators_using(conn: sa.Connection, who: Principal, target: DeletionTarget) -> Iterator[Dependents]:
    if target.kind != "connection":
        return
    stored, names = list_model_connections(conn, who.workspace_id), []
    for evaluator in list_evaluators(conn, who.workspace_id):
        if isinstance(definition := evaluator.definition, ModelEvaluator):
            with suppress(TiebreakError):  # it cannot run as it is, so it loses nothing
                model = definition.model or judge_for(conn, who.workspace_id, definition).prompt.template.model
                if model and choose_connection(stored, model, definition.playground_settings_id).id == target.id:
                    names.append(evaluator.name)
    yield Dependents("Evaluators that call their model through it", names)
