"""Queues of either type: their settings, items, reviewers and progress."""
