"""Experiments on a dataset, side by side."""

from tiebreak.server.experiments.feature import FEATURE
from tiebreak.server.experiments.rows import experiment_version, get_experiments

__all__ = ["FEATURE", "experiment_version", "get_experiments"]
