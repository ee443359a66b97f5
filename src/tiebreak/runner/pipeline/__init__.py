"""Runs, scores, judges and stores the examples of one comparison, concurrently."""
