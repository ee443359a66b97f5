"""The release rules as pure functions of a policy and stored results. Nothing here does I/O."""

QUICK_SAMPLE = 40
"""Kept here, where `--help` can read it without loading the rules."""
