"""The JSON routes of access."""
