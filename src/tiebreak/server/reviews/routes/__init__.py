"""The JSON routes of review queues."""
