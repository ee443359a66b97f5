"""Reads examples from CSV, TSV, JSON and Excel files, and writes them back."""
