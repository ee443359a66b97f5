"""Compare a candidate LLM application with production, and let only a winner ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tiebreak.errors import TiebreakError

if TYPE_CHECKING:
    from tiebreak.client.prompt import Prompt
    from tiebreak.client.runtime.entries import PromptNotFound, PromptUnavailable
    from tiebreak.client.runtime.prompts import Prompts
    from tiebreak.gate.report import Report
    from tiebreak.runner.library import acompare, compare, compare_release

__all__ = [
    "Prompt",
    "PromptNotFound",
    "PromptUnavailable",
    "Prompts",
    "Report",
    "TiebreakError",
    "acompare",
    "compare",
    "compare_release",
]

# Loaded on first use, so that an application which only serves prompts imports nothing else.
_MODULES = {
    "Prompt": "client.prompt",
    "PromptNotFound": "client.runtime.entries",
    "PromptUnavailable": "client.runtime.entries",
    "Prompts": "client.runtime.prompts",
    "Report": "gate.report",
    "acompare": "runner.library",
    "compare": "runner.library",
    "compare_release": "runner.library",
}


def __getattr__(name: str) -> Any:
    if name == "checks":
        return import_module("tiebreak.checks")
    if name not in _MODULES:
        raise AttributeError(f"module 'tiebreak' has no attribute {name!r}")
    return getattr(import_module(f"tiebreak.{_MODULES[name]}"), name)
