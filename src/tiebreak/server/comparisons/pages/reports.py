"""The list of comparisons, and a comparison's report.

Slots, each given `comparison`: `report.actions`, `report.top` and, beside the verdict, `report.moves` (these also
`report`), and `report.rule` (also `rule`) at the end of a rule's line.
"""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Response

from tiebreak.gate.evidence import Hole, Judgement, Plan, Score, Side, SideName, Winner, passes, scale
from tiebreak.gate.protocol import RecordedRun
from tiebreak.gate.report import ExampleView
from tiebreak.server.access import Page, ReaderPage, current_blinding
from tiebreak.server.comparisons.report import assembly
from tiebreak.server.comparisons.verdict_cache import FILTERS, VerdictCache, filter_outcomes
from tiebreak.server.evidence import candidate_key, find_comparisons, get_comparison
from tiebreak.server.policies import find_policy, list_moves, list_policies, policy_of_prompt
from tiebreak.server.prompts import Commit
from tiebreak.server.reviews import reviewers_objections
from tiebreak.server.web.registry import page_router

router = page_router()

_EXAMPLES_SHOWN, _COMPARISONS_SHOWN, _SETS_SEARCHED = 20, 5, 200


@dataclass(frozen=True)
class SideAnswer:
    """What one side did in one repetition."""

    run: RecordedRun | None
    checks: list[tuple[Score, bool]]
    """Each with whether it passed."""
    scores: list[Score]
    holes: list[Hole]
    merit: float
    """Decides the pair where there is no judge."""

    @property
    def failed(self) -> bool:
        return bool(self.run and self.run.error is not None) or not all(passed for _, passed in self.checks)


@dataclass(frozen=True)
class Repetition:
    number: int
    is_rerun: bool
    answers: dict[SideName, SideAnswer]
    judgements: list[Judgement]
    judge_holes: list[Hole]

    @property
    def winner(self) -> Winner | None:
        """A failure outweighs the judge, as it does in the verdict."""
        if len(failed := [side for side, answer in self.answers.items() if answer.failed]) == 1:
            return "baseline" if failed == ["candidate"] else "candidate"
        if self.judge_holes or any(answer.holes or not answer.run for answer in self.answers.values()):
            return None
        lead: float = sum((each.winner == "candidate") - (each.winner == "baseline") for each in self.judgements)
        if not self.judgements and "baseline" in self.answers:
            lead = round(self.answers["candidate"].merit - self.answers["baseline"].merit, 9)
        return "candidate" if lead > 0 else "baseline" if lead < 0 else "tie"


def repetitions_of(plan: Plan, view: ExampleView) -> dict[int, Repetition]:
    checks, judge = {check.name: check for check in plan.policy.checks}, plan.judge.name if plan.judge else None
    scorers = {} if judge else {scorer.name: scorer for scorer in plan.scores}

    def answer(number: int, side: SideName) -> SideAnswer:
        def own(results: list[Any]) -> list[Any]:
            return [each for each in results if (each.repetition, each.side) == (number, side)]

        scores = sorted(own(view.scores), key=lambda score: score.scorer)
        return SideAnswer(
            next(iter(own(view.runs)), None),
            [(each, passes(checks[each.scorer], each.value)) for each in scores if each.scorer in checks],
            [each for each in scores if each.scorer not in checks],
            [hole for hole in own(view.holes) if hole.scorer != judge],
            sum(scale(scorers[each.scorer], each.value) for each in scores if each.scorer in scorers),
        )

    return {
        number: Repetition(
            number,
            number >= plan.policy.repetitions,
            {side: answer(number, side) for side in plan.sides},
            [each for each in view.judgements if each.repetition == number],
            [hole for hole in view.holes if (hole.repetition, hole.scorer) == (number, judge)],
        )
        for number in sorted({*range(plan.policy.repetitions), *(run.repetition for run in view.runs)})
    }


def listed_comparisons(conn: sa.Connection, page: Page, **columns: Any) -> dict[str, Any]:
    """The values that the macro `comparison_table` takes."""
    paging, verdicts = page.paging(limit=25), page.server.service(VerdictCache)
    found = find_comparisons(conn, page.who.workspace_id, limit=paging.limit + 1, offset=paging.offset, **columns)
    rows = [(each, verdicts.summary(conn, each)) for each in found[: paging.limit]]
    return {"rows": rows, "paging": paging, "more": len(found) > paging.limit}


@router.get("/comparisons")
def comparisons_page(page: ReaderPage, release: str = "", kind: str = "") -> Response:
    only = {name: value for name, value in {"release": release, "kind": kind}.items() if value}
    with page.server.db.read() as conn:
        releases = [each.release for each in list_policies(conn, page.who.workspace_id)]
        listed = listed_comparisons(conn, page, **only)
    return page.render("comparisons/comparisons.html", releases=releases, listed=listed)


@router.get("/comparisons/{comparison_id}")
def show_report(
    page: ReaderPage, comparison_id: UUID, show: str = "", slice: str = "", rule: str = "", run: str = ""
) -> Response:
    """`run` is an example's ID and the repetition of it to show, as in "ID:2"."""
    paging, workspace_id = page.paging(limit=_EXAMPLES_SHOWN), page.who.workspace_id
    verdicts, (chosen_example, _, chosen_repetition) = page.server.service(VerdictCache), run.partition(":")
    with page.server.db.read() as conn:
        comparison = get_comparison(conn, workspace_id, comparison_id)
        cached = verdicts.of(conn, comparison)
        narrowed = cached.narrowed(slice, rule)
        matching = filter_outcomes(narrowed, show)
        shown = paging.of(matching)
        if page.region == f"example-{chosen_example}":
            shown = [each for each in cached.outcomes if each.example == chosen_example]
        views = assembly.example_views(conn, comparison, shown)
        report = assembly.report_on(
            conn, page.server.settings.public_url, comparison, cached.summary, summarize=verdicts.summary
        )
        objections = reviewers_objections(conn, comparison)
        stored = find_policy(conn, workspace_id, comparison.release) if comparison.release else None
        moves = list_moves(conn, workspace_id, release=comparison.release, comparison_id=comparison.id, kind="promote")
    return page.render(
        "comparisons/report.html",
        comparison=comparison,
        report=report,
        has_release=stored is not None,
        moves=moves,
        objections=objections,
        examples=[(view, repetitions_of(comparison.plan, view)) for view in views],
        chosen={chosen_example: chosen_repetition},
        counts={name: len(filter_outcomes(narrowed, name)) for name in FILTERS},
        withheld=len({str(each) for each in current_blinding().examples} & {each.example for each in cached.outcomes}),
        listed=len(narrowed),
        total=len(matching),
        paging=paging,
    )


def commit_slot(page: Page, commit: Commit) -> str:
    """The latest comparisons in which the commit was the candidate."""
    verdicts, workspace_id = page.server.service(VerdictCache), page.who.workspace_id
    with page.server.db.read() as conn:
        key = candidate_key(Side(kind="prompt", label="", commits={commit.prompt: commit.hash}))
        found = find_comparisons(conn, workspace_id, limit=_COMPARISONS_SHOWN, candidate_key=key)
        stored = policy_of_prompt(conn, workspace_id, commit.prompt)
        if stored and len(stored.policy.prompts) > 1:  # a set's key is made of all its commits
            recent = find_comparisons(conn, workspace_id, limit=_SETS_SEARCHED, release=stored.release)
            found += [each for each in recent if each.plan.candidate.commits.get(commit.prompt) == commit.hash]
        rows = [(each, verdicts.summary(conn, each)) for each in found[:_COMPARISONS_SHOWN]]
    return page.fragment("comparisons/commit_slot.html", rows=rows) if rows else ""
