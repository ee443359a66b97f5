"""LangSmith's filter language, as far as runs, examples and feedback share it."""
