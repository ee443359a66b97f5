"""Whether a comparison is still evidence."""
