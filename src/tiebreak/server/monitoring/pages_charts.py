"""A dashboard as charts, each point of which links to its traces."""

from collections.abc import Callable
from datetime import datetime

from tiebreak.server.access import Page
from tiebreak.server.monitoring.dashboards import Dashboard, Series
from tiebreak.server.monitoring.tallies import Figures
from tiebreak.server.prompts import TagMove
from tiebreak.server.web import charts
from tiebreak.templates.references import CANARY, SHORT_HASH

_MOST_SCORES = 24


class Charts:
    def __init__(self, page: Page, board: Dashboard, percentile: str) -> None:
        self._page, self.board = page, board
        self.percentile = percentile if percentile in ("50", "99") else "95"
        scores = board.total.scores
        self.score_keys = sorted(sorted(scores, key=lambda key: -scores[key].count)[:_MOST_SCORES])
        self._links = {
            (line, place): page.url(
                "projects", "p", point.project_id, start=point.start, end=point.end, commit=each.commit
            )
            for line, each in enumerate(board.series)
            for place, point in enumerate(each.points)
            if point.project_id
        }

    def name(self, series: Series) -> str:
        if not series.commit:
            return "Other commits" if series.is_rest else "No prompt" if self.board.prompts else "All traces"
        prompt = f"{series.prompt} " if len(self.board.prompts) > 1 else ""
        return " · ".join([prompt + series.commit[:SHORT_HASH], *series.tags])

    def figure(self, name: str) -> list[charts.Series]:
        return self._lines(lambda figures: getattr(figures, name), "&errors=true" if name == "error_rate" else "")

    def score(self, key: str) -> list[charts.Series]:
        return self._lines(lambda figures: figures.scores[key].mean if key in figures.scores else None)

    @property
    def markers(self) -> list[charts.Marker]:
        """One for each point in which a tag moved, named after the last move there."""
        points = self.board.series[0].points if self.board.series else []
        latest: dict[datetime, TagMove] = {
            point.start: move
            for move in self.board.moves
            for point in points
            if point.start <= move.created_at < point.end
        }
        return [
            charts.Marker(start, _move_label(move), self._page.url("prompts", move.prompt, tab="tags"))
            for start, move in latest.items()
        ]

    def _lines(self, read: Callable[[Figures], float | None], narrowing: str = "") -> list[charts.Series]:
        return [
            charts.Series(
                self.name(each),
                [
                    charts.Point(point.start, read(point.figures), self._links[line, place] + narrowing)
                    if (line, place) in self._links
                    else charts.Point(point.start, None)
                    for place, point in enumerate(each.points)
                ],
            )
            for line, each in enumerate(self.board.series)
        ]


def _move_label(move: TagMove) -> str:
    if move.tag == CANARY:
        return "canary" if move.commit else "canary ended"
    return {"promote": "promoted", "rollback": "rolled back", "move": "moved"}[move.kind]
