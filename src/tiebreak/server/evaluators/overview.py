"""Evaluators and rules as the API spells them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.datasets import datasets
from tiebreak.server.delivery.channels import MASK, Channel, list_channels
from tiebreak.server.evaluators import spend, store
from tiebreak.server.evaluators.definitions import CodeEvaluator, Dollars, JudgeEvaluator, StrictModel
from tiebreak.server.evaluators.rules import rules, tasks
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.rules.tasks import RuleHealth, rule_health
from tiebreak.server.evaluators.spend import SpendTotals
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.reviews import queues_table
from tiebreak.server.traces import list_projects

HEALTH_FIELDS = ("last_success_at", "last_error", "last_error_at", "is_failing", "backlog")


class SpendLimit(StrictModel):
    limit_usd: Dollars | None = None
    window: Literal["weekly"] = "weekly"


def shown_limit(dollars: float | None) -> dict[str, str] | None:
    return None if dollars is None else {"limit_usd": f"{dollars:.6f}".rstrip("0").rstrip("."), "window": "weekly"}


class Overview:
    """A workspace's evaluators and rules, and what is shown beside them. Each part is read when first needed."""

    def __init__(self, conn: sa.Connection, workspace_id: UUID) -> None:
        self._conn, self._workspace_id = conn, workspace_id

    @cached_property
    def evaluators(self) -> dict[UUID | None, Evaluator]:
        return {each.id: each for each in store.list_evaluators(self._conn, self._workspace_id)}

    @cached_property
    def rules(self) -> Sequence[RunRule]:
        return rules.list_rules(self._conn, self._workspace_id)

    @cached_property
    def health(self) -> dict[UUID, RuleHealth]:
        return {each.id: each for each in rule_health(self._conn, self._workspace_id)}

    @cached_property
    def cap(self) -> float | None:
        cap = spend.workspace_cap(self._conn, self._workspace_id)
        return cap.dollars if cap else None

    @cached_property
    def names(self) -> dict[UUID | None, str]:
        """Of the projects, datasets and queues that rules refer to."""
        settings = [rule.settings for rule in self.rules]
        ids = {
            id for each in settings for id in (each.source_id, each.add_to_dataset_id, each.add_to_annotation_queue_id)
        }
        named = (
            sa.select(table.c.id, table.c.name).where(table.c.id.in_(ids - {None}))
            for table in (datasets, queues_table)
        )
        owned = (query.filter_by(workspace_id=self._workspace_id) for query in named)
        projects = list_projects(self._conn, self._workspace_id, ids=list(filter(None, ids)), with_hidden=True)
        names: dict[UUID | None, str] = {project.id: project.name for project in projects}
        return names | {id: name for query in owned for id, name in self._conn.execute(query)}

    @cached_property
    def _usage(self) -> dict[tuple[Any, ...], SpendTotals]:
        return spend.usage_by(self._conn, self._workspace_id, "evaluator_id", "rule_id")

    @cached_property
    def _channels(self) -> list[Channel]:
        return list_channels(self._conn, self._workspace_id)

    def usage(self, of: UUID | None = None) -> SpendTotals:
        """This week's, of an evaluator, a rule or everything."""
        return spend.total(each for owners, each in self._usage.items() if of is None or of in owners)

    def rules_of(self, evaluator: Evaluator) -> list[RunRule]:
        return [rule for rule in self.rules if rule.evaluator_id == evaluator.id]

    def webhooks(self, rule: RunRule) -> list[dict[str, Any]]:
        ours = (each for each in self._channels if str(each.id) in rule.channel_ids)
        return [{"url": each.address, "headers": dict.fromkeys(each.header_names, MASK) or None} for each in ours]

    def shown_evaluator(self, evaluator: Evaluator) -> dict[str, Any]:
        same = ("id", "name", "version", "metadata", "feedback_keys", "created_by", "created_at", "updated_at")
        definition = evaluator.definition
        return {name: getattr(evaluator, name) for name in same} | {
            "tenant_id": evaluator.workspace_id,
            "type": definition.type,
            "is_managed": False,
            definition.wire_name: definition.model_dump() | {"evaluator_id": evaluator.id},
            "spend_limit": shown_limit(evaluator.weekly_cap),
            "run_rules": [self._attachment(rule) for rule in self.rules_of(evaluator)],
        }

    def shown_rule(self, rule: RunRule, with_progress: bool = True) -> dict[str, Any]:
        settings, evaluator, health = rule.settings, self.evaluators.get(rule.evaluator_id), self.health[rule.id]
        definition, own_cap = evaluator and evaluator.definition, evaluator.weekly_cap if evaluator else None
        caps = [cap for cap in (own_cap, self.cap) if cap is not None]
        few_shot = getattr(definition, "num_few_shot_examples", 0)
        return {
            **settings.model_dump(),
            **self._attachment(rule),
            **{name: getattr(health, name) for name in HEALTH_FIELDS},
            **(self._backfill(rule) if settings.backfill_from and with_progress else {}),
            "tenant_id": rule.workspace_id,
            "created_at": rule.created_at,
            "updated_at": rule.updated_at,
            "add_to_dataset_name": self.names.get(settings.add_to_dataset_id),
            "add_to_annotation_queue_name": self.names.get(settings.add_to_annotation_queue_id),
            "webhooks": self.webhooks(rule),
            "evaluator_name": evaluator and evaluator.name,
            "evaluator_type": definition and definition.type,
            "evaluator_version": evaluator.version if evaluator else 1,
            "evaluators": [{"structured": _structured(definition)}] if isinstance(definition, JudgeEvaluator) else None,
            "code_evaluators": [_code(definition)] if isinstance(definition, CodeEvaluator) else None,
            "effective_spend_limit": shown_limit(min(caps, default=None)),
            "use_corrections_dataset": bool(few_shot),
            "num_few_shot_examples": few_shot or None,
            "is_managed_evaluator": False,
            "include_extended_stats": False,
        }

    def _attachment(self, rule: RunRule) -> dict[str, Any]:
        settings, usage, evaluator = rule.settings, self.usage(rule.id), self.evaluators.get(rule.evaluator_id)
        return {
            "id": rule.id,
            "session_id": settings.session_id,
            "session_name": self.names.get(settings.session_id),
            "dataset_id": settings.dataset_id,
            "dataset_name": self.names.get(settings.dataset_id),
            "group_by": settings.group_by,
            "spend_limit": shown_limit(evaluator.weekly_cap if evaluator else None),
            "spend_usd": usage.dollars,
            "trace_count": usage.scored,
            "skipped_count": usage.skipped,
        }

    def _backfill(self, rule: RunRule) -> dict[str, Any]:
        counts = tasks.counts(self._conn, rule.id, only_backfill=True)
        is_running, found = rule.is_backfilling or counts["pending"], sum(counts.values())
        progress = 1 - counts["pending"] / found if found else float(not is_running)
        return {"backfill_status": "running" if is_running else "completed", "backfill_progress": progress}


def _structured(judge: JudgeEvaluator) -> dict[str, Any]:
    fields = judge.model_dump()
    hub_ref = judge.prompt_repo_handle and f"{judge.prompt_repo_handle}:{judge.commit_hash_or_tag or 'latest'}"
    same = ("schema", "template_format", "variable_mapping", "playground_settings_id")
    return {name: fields[name] for name in same} | {"hub_ref": hub_ref, "prompt": judge.prompt or None}


def _code(code: CodeEvaluator) -> dict[str, Any]:
    return code.model_dump() | {"require_attachments": False}
