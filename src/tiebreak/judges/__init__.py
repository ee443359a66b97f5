"""Models that judge answers, or play the user in a conversation."""
