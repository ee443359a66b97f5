"""Runs an evaluator on runs or threads: model judges, ready-made checks, sandboxed code and composites."""
