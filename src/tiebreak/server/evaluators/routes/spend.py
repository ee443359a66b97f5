"""What evaluators have cost, and the workspace's cap."""

from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Owner, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.evaluators import spend, store
from tiebreak.server.evaluators.overview import Overview, SpendLimit, shown_limit
from tiebreak.server.evaluators.rules.rules import RunRule
from tiebreak.server.evaluators.spend import SpendTotals
from tiebreak.server.evaluators.store import Evaluator
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen

router = api_router("evaluators")

Identity = tuple[tuple[str, Any], ...]


class SpendQuery(BaseModel):
    period_start: Annotated[date, Field(ge=date(2000, 1, 1), le=date(9000, 1, 1))] | None = None
    group_by: Literal["evaluator", "resource", "run_rule"] = "evaluator"
    evaluator_id: UUID | None = None
    session_id: UUID | None = None
    dataset_id: UUID | None = None
    resource_id: list[UUID] = []
    feedback_key: str | None = None
    type: str | None = None

    def accepts(self, evaluator_id: UUID, evaluator: Evaluator | None, rule: RunRule | None) -> bool:
        sources = [*self.resource_id, *filter(None, (self.session_id, self.dataset_id))]
        return (
            self.evaluator_id in (None, evaluator_id)
            and (not sources or (rule is not None and rule.source_id in sources))
            and self.type in (None, evaluator and evaluator.definition.type)
            and self.feedback_key in (None, *(evaluator.feedback_keys if evaluator else ()))
        )


@router.get("/platform/evaluators/spend")
def read_spend(server: CurrentServer, who: Reader, asked: Annotated[SpendQuery, Query()]) -> Response:
    start = datetime.combine(asked.period_start, time(), UTC) if asked.period_start else spend.week_start()
    by_group: dict[Identity, list[tuple[datetime, SpendTotals]]] = defaultdict(list)
    with server.db.read() as conn:
        overview = Overview(conn, who.workspace_id)
        rules = {rule.id: rule for rule in overview.rules}
        for week in (start - spend.WEEK, start):
            ledger = spend.usage_by(conn, who.workspace_id, "evaluator_id", "rule_id", "day", start=week)
            for (evaluator_id, rule_id, day), usage in ledger.items():
                if asked.accepts(evaluator_id, overview.evaluators.get(evaluator_id), rules.get(rule_id)):
                    by_group[_identity(overview, asked.group_by, evaluator_id, rules.get(rule_id))].append((day, usage))
    groups = [_group(overview, dict(identity), start, days) for identity, days in by_group.items()]
    return JsonReply({"groups": groups, "period_start": start.date(), "period_end": (start + spend.WEEK).date()})


@router.get("/platform/evaluators/spend-limit")
def read_workspace_cap(server: CurrentServer, who: Reader) -> Response:
    with server.db.read() as conn:
        overview = Overview(conn, who.workspace_id)
        usage, limit = overview.usage(), shown_limit(overview.cap)
    return JsonReply({"spend_limit": limit, "spend_usd": usage.dollars, "skipped_count": usage.skipped})


@router.put("/platform/evaluators/spend-limit")
def set_workspace_cap(server: CurrentServer, who: Owner, body: SpendLimit, seen: Seen) -> Response:
    with server.db.write() as tx:
        store.lock_definitions(tx, who.workspace_id)
        seen.check([Overview(tx.conn, who.workspace_id).cap])
        spend.set_workspace_cap(tx, who, body.limit_usd)
    return read_workspace_cap(server, who)


def _identity(overview: Overview, group_by: str, evaluator_id: UUID, rule: RunRule | None) -> Identity:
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
    return tuple(fields.items())


def _group(
    overview: Overview, fields: dict[str, Any], start: datetime, days: list[tuple[datetime, SpendTotals]]
) -> Any:
    week = [start + timedelta(days=number) for number in range(7)]
    daily = {each: spend.total(usage for day, usage in days if day == each) for each in week}
    now, before = spend.total(daily.values()), spend.total(usage for day, usage in days if day < start)
    evaluator = overview.evaluators.get(fields.get("evaluator_id"))
    return fields | {
        "days": [{"date": day.date(), "spend_usd": it.dollars, "trace_count": it.scored} for day, it in daily.items()],
        "spend_limit": shown_limit(evaluator.weekly_cap if evaluator else None),
        "total_spend_usd": now.dollars,
        "total_trace_count": now.scored,
        "total_skipped_count": now.skipped,
        "prev_total_spend_usd": before.dollars,
        "prev_total_trace_count": before.scored,
    }
