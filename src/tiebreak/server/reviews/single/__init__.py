"""Queues of single runs and threads, which people score against a rubric."""
