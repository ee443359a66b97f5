"""Compiles the filter language to SQL over runs."""
