"""Naming who may see a project, dataset or queue, or change a prompt."""

from tiebreak.server.restricted.feature import FEATURE

__all__ = ["FEATURE"]
