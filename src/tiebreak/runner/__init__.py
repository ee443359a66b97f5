"""Runs targets, checks and judges, and records what they return. The server decides what it means."""
