"""Tests a new commit's live traffic against the old one's, and may roll it back."""
