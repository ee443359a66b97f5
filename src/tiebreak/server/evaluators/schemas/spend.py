"""What evaluators have cost, as the API spells it."""

from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, TypedDict, cast
from uuid import UUID

from tiebreak.server.evaluators import spend
from tiebreak.server.evaluators.overview import Overview
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.schemas.requests import SpendQuery
from tiebreak.server.evaluators.spend import SpendTotals


class SpendLimitReply(TypedDict):
    limit_usd: str
    window: Literal["weekly", "WEEKLY"]


class WorkspaceSpend(TypedDict):
    spend_limit: SpendLimitReply | None
    spend_usd: float
    skipped_count: int


class DaySpend(TypedDict):
    date: date
    spend_usd: float
    trace_count: int


class SpendGroupKey(TypedDict, total=False):
    evaluator_id: UUID
    evaluator_name: str | None
    session_id: UUID
    session_name: str | None
    dataset_id: UUID
    dataset_name: str | None
    run_rule_id: UUID
    run_rule_name: str


class SpendGroup(SpendGroupKey):
    days: list[DaySpend]
    spend_limit: SpendLimitReply | None
    total_spend_usd: float
    total_trace_count: int
    total_skipped_count: int
    prev_total_spend_usd: float
    prev_total_trace_count: int


class SpendReport(TypedDict):
    groups: list[SpendGroup]
    period_start: date
    period_end: date


def limit_reply(dollars: float | None) -> SpendLimitReply | None:
    return None if dollars is None else {"limit_usd": f"{dollars:.6f}".rstrip("0").rstrip("."), "window": "weekly"}


def workspace_spend(overview: Overview) -> WorkspaceSpend:
    usage = overview.usage()
    return {"spend_limit": limit_reply(overview.cap), "spend_usd": usage.dollars, "skipped_count": usage.skipped}


def spend_report(overview: Overview, asked: SpendQuery) -> SpendReport:
    start = datetime.combine(asked.period_start, time(), UTC) if asked.period_start else spend.week_start()
    by_group: dict[tuple[Any, ...], list[tuple[datetime, SpendTotals]]] = defaultdict(list)
    rules = {rule.id: rule for rule in overview.rules}
    for week in (start - spend.WEEK, start):
        ledger = spend.usage_by(overview.conn, overview.workspace_id, "evaluator_id", "rule_id", "day", start=week)
        for (evaluator_id, rule_id, day), usage in ledger.items():
            if asked.accepts(evaluator_id, overview.evaluators.get(evaluator_id), rules.get(rule_id)):
                by_group[*_key(overview, asked.group_by, evaluator_id, rules.get(rule_id)).items()].append((day, usage))
    groups = [_group(overview, cast(SpendGroupKey, dict(key)), start, days) for key, days in by_group.items()]
    return {"groups": groups, "period_start": start.date(), "period_end": (start + spend.WEEK).date()}


def _key(overview: Overview, group_by: str, evaluator_id: UUID, rule: RunRule | None) -> dict[str, Any]:
    """Trials, and rules that were since deleted, make a group without a rule."""
    evaluator = overview.evaluators.get(evaluator_id)
    fields: dict[str, Any] = {}
    if group_by != "resource":
        fields |= {"evaluator_id": evaluator_id, "evaluator_name": evaluator and evaluator.name}
    if rule and group_by != "evaluator":
        kind = "session" if rule.settings.session_id else "dataset"
        fields |= {f"{kind}_id": rule.source_id, f"{kind}_name": overview.names.get(rule.source_id)}
    if rule and group_by == "run_rule":
        fields |= {"run_rule_id": rule.id, "run_rule_name": rule.name}
    return fields


def _group(
    overview: Overview, key: SpendGroupKey, start: datetime, days: list[tuple[datetime, SpendTotals]]
) -> SpendGroup:
    week = [start + timedelta(days=number) for number in range(7)]
    daily = {each: spend.total(usage for day, usage in days if day == each) for each in week}
    now, before = spend.total(daily.values()), spend.total(usage for day, usage in days if day < start)
    evaluator = overview.evaluators.get(key.get("evaluator_id"))
    return {
        **key,
        "days": [{"date": day.date(), "spend_usd": it.dollars, "trace_count": it.scored} for day, it in daily.items()],
        "spend_limit": limit_reply(evaluator.weekly_cap if evaluator else None),
        "total_spend_usd": now.dollars,
        "total_trace_count": now.scored,
        "total_skipped_count": now.skipped,
        "prev_total_spend_usd": before.dollars,
        "prev_total_trace_count": before.scored,
    }
