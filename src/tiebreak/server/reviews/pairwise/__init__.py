"""Queues in which people choose, blind, between two answers."""
