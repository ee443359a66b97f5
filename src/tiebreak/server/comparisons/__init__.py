"""Starting a comparison, recording its results, its verdict and its report."""

from tiebreak.server.comparisons.events import ComparisonDecided, VerdictChanged
from tiebreak.server.comparisons.feature import FEATURE
from tiebreak.server.comparisons.pages.reports import listed_comparisons
from tiebreak.server.comparisons.report.assembly import build_report
from tiebreak.server.comparisons.report.next_step import describe_next_step
from tiebreak.server.comparisons.server_runs.priced_models import priced_model
from tiebreak.server.comparisons.tables import assessments, dataset_approvals
from tiebreak.server.comparisons.validity.current_state import canary_evidence, comparison_state
from tiebreak.server.comparisons.validity.dataset_changes import (
    accept_dataset,
    last_dataset_approval,
    pending_dataset_changes,
    pin_dataset,
)
from tiebreak.server.comparisons.validity.earlier_attempts import (
    as_attempts,
    last_loss,
    on_same_baseline,
    with_same_content,
)
from tiebreak.server.comparisons.validity.staleness import staleness_of
from tiebreak.server.comparisons.verdict import Summarize, decide_afresh, summary_of
from tiebreak.server.comparisons.verdict_cache import VerdictCache, filter_outcomes

__all__ = [
    "FEATURE",
    "ComparisonDecided",
    "Summarize",
    "VerdictCache",
    "VerdictChanged",
    "accept_dataset",
    "as_attempts",
    "assessments",
    "build_report",
    "canary_evidence",
    "comparison_state",
    "dataset_approvals",
    "decide_afresh",
    "describe_next_step",
    "filter_outcomes",
    "last_dataset_approval",
    "last_loss",
    "listed_comparisons",
    "on_same_baseline",
    "pending_dataset_changes",
    "pin_dataset",
    "priced_model",
    "staleness_of",
    "summary_of",
    "with_same_content",
]
