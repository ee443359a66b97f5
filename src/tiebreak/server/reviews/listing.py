"""Reading a queue's items, one section at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tiebreak.server import clock
from tiebreak.server.access import Principal
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.http.router import UtcTime
from tiebreak.server.reviews.progress import Section, in_section
from tiebreak.server.reviews.queues import Queue
from tiebreak.server.reviews.tables import review_items, turns

Item = sa.Row[Any]

_NEWEST_FIRST = ("needs_others_review", "archived", "completed")
_PLACE = (review_items.c.added_at, review_items.c.id)


class ItemFilter(BaseModel):
    status: Section = "open"
    item_type: Literal["RUN", "THREAD"] | None = None
    agreement: Literal["disagreed"] | None = None
    has_unresolved_keys: bool | None = None
    source_rule_id: UUID | None = None
    min_start_time: UtcTime | None = None
    max_start_time: UtcTime | None = None
    start_time: UtcTime | None = None
    """Completed after this."""
    end_time: UtcTime | None = None
    """Completed before this."""


class PageRequest(ItemFilter):
    cursor: str | None = None
    direction: Literal["forward", "backward"] = "forward"
    page_size: Annotated[int, Field(ge=1, le=1000)] = 100


@dataclass(frozen=True)
class Page:
    items: Sequence[Item]
    previous_cursor: str | None
    next_cursor: str | None


def get_item(conn: sa.Connection, workspace_id: UUID, item_id: UUID, queue_id: UUID | None = None) -> Item:
    item = conn.execute(review_items.select().filter_by(workspace_id=workspace_id, id=item_id)).first()
    if item is None or queue_id not in (None, item.queue_id):
        raise NotFound(f"No queue item has the ID {item_id}.")
    return item


def count_items(conn: sa.Connection, who: Principal, queue: Queue, asked: ItemFilter) -> int:
    return count_where(conn, _matching(who, queue, asked))


def slice_items(
    conn: sa.Connection, who: Principal, queue: Queue, asked: ItemFilter, offset: int = 0, limit: int | None = None
) -> Sequence[Item]:
    query = _ordered(_matching(who, queue, asked), descending=asked.status in _NEWEST_FIRST)
    return conn.execute(query.offset(offset).limit(limit)).all()


def page_items(conn: sa.Connection, who: Principal, queue: Queue, asked: PageRequest) -> Page:
    """Unlike an offset, a cursor skips nothing when earlier items are completed between two pages."""
    backward = asked.direction == "backward"
    descending = (asked.status in _NEWEST_FIRST) != backward
    query = _ordered(_matching(who, queue, asked), descending)
    if asked.cursor:
        query = query.where(_beyond(asked.cursor, descending))
    rows = conn.execute(query.limit(asked.page_size + 1)).all()
    if not (found := rows[: asked.page_size]):
        return Page([], None, None)
    behind = _cursor(found[0]) if asked.cursor else None
    ahead = _cursor(found[-1]) if len(rows) > len(found) else None
    return Page(found[::-1], ahead, behind) if backward else Page(found, behind, ahead)


def placement(conn: sa.Connection, who: Principal, queue: Queue, item: Item) -> dict[str, Any]:
    """Return an item's section, its position there, and the cursor of a page that starts with it."""
    sections: tuple[Section, ...] = ("needs_my_review", "needs_others_review", "waiting_on_others", "archived")
    this = review_items.c.id == item.id
    section = next(each for each in sections if count_where(conn, this & in_section(queue, who.user_id, each)))
    backwards = section not in _NEWEST_FIRST
    earlier = in_section(queue, who.user_id, section) & _beyond(_cursor(item), backwards)
    previous = conn.execute(_ordered(earlier, backwards).limit(1)).first()
    return {
        "section": section,
        "position": count_where(conn, earlier),
        "cursor": previous and _cursor(previous),
        "item_type": _type_of(item),
        "has_unresolved_keys": item.has_unresolved_keys if item.completed_at else None,
    }


def shown_items(conn: sa.Connection, found: Sequence[Item]) -> list[dict[str, Any]]:
    completed, reserved, now = defaultdict(list), defaultdict(list), clock.now()
    taken = turns.select().order_by(turns.c.completed_at)
    batches = (taken.where(turns.c.item_id.in_(ids)) for ids in in_batches([item.id for item in found]))
    for turn in chain.from_iterable(map(conn.execute, batches)):
        if turn.completed_at:
            completed[turn.item_id].append(turn.user_id)
        elif turn.reserved_until > now:
            reserved[turn.item_id].append(turn.user_id)
    return [
        {name: value for name, value in item._asdict().items() if name != "workspace_id"}
        | {
            "item_type": _type_of(item),
            "effective_added_at": item.added_at,
            "completed_by": completed[item.id],
            "reserved_by": reserved[item.id],
        }
        for item in found
    ]


def _type_of(item: Item) -> str:
    return "RUN" if item.run_id else "THREAD" if item.thread_id else "PAIR"


def _matching(who: Principal, queue: Queue, asked: ItemFilter) -> sa.ColumnElement[bool]:
    conditions = [in_section(queue, who.user_id, asked.status)]
    if asked.item_type:
        conditions.append(review_items.c["run_id" if asked.item_type == "RUN" else "thread_id"].is_not(None))
    if asked.agreement:
        conditions.append(review_items.c.agreement_state == asked.agreement)
    if asked.has_unresolved_keys is not None:
        conditions.append(review_items.c.has_unresolved_keys == asked.has_unresolved_keys)
    if asked.source_rule_id:
        conditions.append(review_items.c.source_rule_id == asked.source_rule_id)
    if asked.min_start_time:
        conditions.append(review_items.c.start_time >= asked.min_start_time)
    if asked.max_start_time and asked.max_start_time.year > 1:  # the year 1 stands for "no bound"
        conditions.append(review_items.c.start_time <= asked.max_start_time)
    if asked.start_time:
        conditions.append(review_items.c.completed_at > asked.start_time)
    if asked.end_time:
        conditions.append(review_items.c.completed_at < asked.end_time)
    return sa.and_(*conditions)


def count_where(conn: sa.Connection, condition: sa.ColumnElement[bool]) -> int:
    return conn.execute(sa.select(sa.func.count()).select_from(review_items).where(condition)).scalar_one()


def _ordered(condition: sa.ColumnElement[bool], descending: bool) -> sa.Select[Any]:
    return (
        review_items.select().where(condition).order_by(*(column.desc() if descending else column for column in _PLACE))
    )


def _cursor(item: Item) -> str:
    return f"{clock.to_micros(item.added_at)}_{item.id.hex}"


def _beyond(cursor: str, descending: bool) -> sa.ColumnElement[bool]:
    try:
        micros, item_id = cursor.split("_")
        place = (clock.from_micros(int(micros)), UUID(item_id))
    except (ValueError, OverflowError):
        raise Invalid("cursor: pass a cursor from an earlier page, unchanged.") from None
    return sa.tuple_(*_PLACE) < place if descending else sa.tuple_(*_PLACE) > place
