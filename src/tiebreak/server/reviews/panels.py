"""Reads people's labels in the form that the gate takes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.evidence import Evidence, Pair, Panel, Winner
from tiebreak.gate.rules.review import wants_review
from tiebreak.server.evidence import Comparison, load_evidence
from tiebreak.server.reviews import judge_records, pairings
from tiebreak.server.reviews.tables import labels, pairs, review_items
from tiebreak.server.reviews.tables import pairings as queue_pairings

Label = sa.Row[Any]


def counted_labels(conn: sa.Connection, batch: UUID, per_pair: int, last: int | None = None) -> dict[Pair, list[Label]]:
    """Return each pair's first labels. A later one is kept, and counts only if it rejects a critical answer."""
    asked = sa.select(pairs.c.example).join_from(pairs, review_items).where(pairs.c.critical)
    queues = sa.select(queue_pairings.c.queue_id).filter_by(batch=batch, decides=True)
    is_veto = (labels.c.verdict == "baseline") & labels.c.example.in_(asked.where(review_items.c.queue_id.in_(queues)))
    query = labels.select().filter_by(batch=batch).order_by(sa.case((is_veto, 0), else_=1), labels.c.id)
    found: dict[Pair, list[Label]] = defaultdict(list)
    for label in conn.execute(query if last is None else query.where(labels.c.id <= last)):
        if len(given := found[label.example, label.repetition]) < per_pair:
            given.append(label)
    return dict(found)


def as_votes(found: Mapping[Pair, Sequence[Label]]) -> dict[Pair, dict[str, Winner]]:
    return {
        pair: {str(each.user_id): "tie" if each.verdict == "both_bad" else each.verdict for each in given}
        for pair, given in found.items()
    }


def load_reviewed_evidence(conn: sa.Connection, comparison: Comparison) -> Evidence:
    """Return the sealed results together with the labels."""
    evidence, plan = load_evidence(conn, comparison), comparison.plan
    if wants_review(plan):
        pairing = pairings.deciding_queue(conn, comparison.id)
        last = pairing.last_label if pairing else None
        evidence.panel = Panel(
            as_votes(counted_labels(conn, comparison.candidate_batch, plan.policy.reviewers_per_item, last)),
            calibrated=plan.policy.review == "auto" and judge_records.is_calibrated(conn, comparison),
            taught=judge_records.taught_to(conn, comparison.workspace_id, plan.judge_prompt),
        )
    return evidence


def reviewers_objections(conn: sa.Connection, comparison: Comparison) -> dict[str, str]:
    """Return `baseline` or `both_bad` for the examples that people found so, once the review need not stay blind."""
    pairing = pairings.deciding_queue(conn, comparison.id)
    if pairing is None or pairing.last_label is None:
        return {}
    needed = comparison.plan.policy.reviewers_per_item
    found: dict[str, str] = {}
    for (example, _), given in counted_labels(conn, pairing.batch, needed, pairing.last_label).items():
        said = Counter(each.verdict for each in given)
        if len(given) == needed and said["baseline"] > said["candidate"]:
            found[example] = "baseline"
        elif 2 * said["both_bad"] > needed:
            found.setdefault(example, "both_bad")
    return found
