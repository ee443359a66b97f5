"""Ready-made checks. Each factory returns an evaluator that `tiebreak.compare` and the SDK's `evaluate` both take."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from tiebreak.checks.factory import READY_MADE
from tiebreak.checks.factory import CannotCheck as CannotCheck
from tiebreak.checks.factory import from_config as from_config
from tiebreak.checks.runs import *
from tiebreak.checks.structure import *
from tiebreak.checks.text import *

if not TYPE_CHECKING:  # a type checker cannot work the list out, and would hide every check
    __all__ = ["CannotCheck", "from_config", *READY_MADE]
