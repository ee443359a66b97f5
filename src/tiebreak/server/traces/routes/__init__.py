"""The JSON routes of traces."""
