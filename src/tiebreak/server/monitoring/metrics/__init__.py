"""Counts traces and feedback into rollups, which dashboards and alerts read."""
