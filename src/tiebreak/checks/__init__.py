"""Ready-made checks. Each factory returns an evaluator that `tiebreak.compare` and the SDK's `evaluate` both take."""

from tiebreak.checks.agents import forbidden_tools, max_steps, required_tools, trajectory_match
from tiebreak.checks.factory import CannotCheck, from_config
from tiebreak.checks.limits import max_cost, max_latency
from tiebreak.checks.structure import exact_match, json_schema, valid_json
from tiebreak.checks.text import contains, no_refusal, not_contains, not_regex, refuses, regex

__all__ = [
    "CannotCheck",
    "contains",
    "exact_match",
    "forbidden_tools",
    "from_config",
    "json_schema",
    "max_cost",
    "max_latency",
    "max_steps",
    "no_refusal",
    "not_contains",
    "not_regex",
    "refuses",
    "regex",
    "required_tools",
    "trajectory_match",
    "valid_json",
]
