"""Experiments on a dataset, side by side."""

from tiebreak.server.experiments.feature import FEATURE
from tiebreak.server.experiments.results import experiments_on, version_of

__all__ = ["FEATURE", "experiments_on", "version_of"]
