"""The menu on the pages of traces that adds runs to a queue."""

from typing import Any

from tiebreak.server.access import Page
from tiebreak.server.reviews.queues import QueueQuery, list_queues
from tiebreak.server.traces import Run


def _menu(page: Page, run: Run | None = None, **_: Any) -> str:
    if not page.can("EDIT"):
        return ""
    with page.server.db.read() as conn:
        queues = list_queues(conn, page.who, QueueQuery(queue_type="single", sort_by="name", sort_by_desc=False))
    return page.fragment("reviews/add_menu.html", run=run, queues=queues)


SLOTS = {"run.actions": _menu, "runs.selected": _menu}
