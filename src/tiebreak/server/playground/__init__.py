"""Editing a prompt and trying it out in the browser."""

from tiebreak.server.playground.feature import FEATURE

__all__ = ["FEATURE"]
