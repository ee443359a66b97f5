"""Queues in which people review runs, threads and pairs of answers."""

from tiebreak.server.reviews.contents import NewItem, add_items
from tiebreak.server.reviews.feature import FEATURE
from tiebreak.server.reviews.gating import open_reviews, update_review_queue, withdraw_review
from tiebreak.server.reviews.judge_records import distrust_judge
from tiebreak.server.reviews.labelling import (
    AnswerReceipt,
    PairChoice,
    PairToReview,
    delete_pair_answer,
    next_pair,
    save_pair_answer,
)
from tiebreak.server.reviews.notices import queue_path
from tiebreak.server.reviews.pairings import Pairing, deciding_queue, get_pairing, lock_pairing
from tiebreak.server.reviews.panels import load_reviewed_evidence, reviewers_objections
from tiebreak.server.reviews.progress import require_reviewer
from tiebreak.server.reviews.queues import NewQueue, Queue, QueueQuery, create_queue, get_queue, list_queues, lock_queue
from tiebreak.server.reviews.tables import judge_lessons, queues_table, review_items
from tiebreak.server.reviews.teaching import JudgeTaught

__all__ = [
    "FEATURE",
    "AnswerReceipt",
    "JudgeTaught",
    "NewItem",
    "NewQueue",
    "PairChoice",
    "PairToReview",
    "Pairing",
    "Queue",
    "QueueQuery",
    "add_items",
    "create_queue",
    "deciding_queue",
    "delete_pair_answer",
    "distrust_judge",
    "get_pairing",
    "get_queue",
    "judge_lessons",
    "list_queues",
    "load_reviewed_evidence",
    "lock_pairing",
    "lock_queue",
    "next_pair",
    "open_reviews",
    "queue_path",
    "queues_table",
    "require_reviewer",
    "review_items",
    "reviewers_objections",
    "save_pair_answer",
    "update_review_queue",
    "withdraw_review",
]
