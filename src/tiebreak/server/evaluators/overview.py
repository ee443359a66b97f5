"""A workspace's evaluators and rules, and what pages and replies show beside them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets import datasets
from tiebreak.server.delivery.channels import Channel, list_channels
from tiebreak.server.evaluators import spend, store
from tiebreak.server.evaluators.rules import rules
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.rules.tasks import RuleHealth, rule_health
from tiebreak.server.evaluators.spend import SpendTotals
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.reviews import queues_table
from tiebreak.server.traces import list_projects


class Overview:
    """Each part is read when first needed."""

    def __init__(self, conn: sa.Connection, workspace_id: UUID) -> None:
        self.conn, self.workspace_id = conn, workspace_id

    @cached_property
    def evaluators(self) -> dict[UUID | None, Evaluator]:
        return {each.id: each for each in store.list_evaluators(self.conn, self.workspace_id)}

    @cached_property
    def rules(self) -> Sequence[RunRule]:
        return rules.list_rules(self.conn, self.workspace_id)

    @cached_property
    def health(self) -> dict[UUID, RuleHealth]:
        return {each.id: each for each in rule_health(self.conn, self.workspace_id)}

    @cached_property
    def cap(self) -> float | None:
        cap = spend.workspace_cap(self.conn, self.workspace_id)
        return cap.dollars if cap else None

    @cached_property
    def names(self) -> dict[UUID | None, str]:
        """Of the projects, datasets and queues that rules refer to."""
        fields = ("source_id", "add_to_dataset_id", "add_to_annotation_queue_id")
        ids = list({id for rule in self.rules for name in fields if (id := getattr(rule.settings, name))})
        projects = list_projects(self.conn, self.workspace_id, ids=ids, with_hidden=True)
        names: dict[UUID | None, str] = {project.id: project.name for project in projects}
        for table in (datasets, queues_table):
            query = sa.select(table.c.id, table.c.name).filter_by(workspace_id=self.workspace_id)
            names.update(self.conn.execute(query.where(table.c.id.in_(ids))).all())
        return names

    @cached_property
    def _usage(self) -> dict[tuple[Any, ...], SpendTotals]:
        return spend.usage_by(self.conn, self.workspace_id, "evaluator_id", "rule_id")

    @cached_property
    def channels(self) -> list[Channel]:
        return list_channels(self.conn, self.workspace_id)

    def usage(self, of: UUID | None = None) -> SpendTotals:
        """This week's, of an evaluator, a rule or everything."""
        return spend.total(each for owners, each in self._usage.items() if of is None or of in owners)

    def rules_of(self, evaluator: Evaluator) -> list[RunRule]:
        return [rule for rule in self.rules if rule.evaluator_id == evaluator.id]
