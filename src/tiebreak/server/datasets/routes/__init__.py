"""The JSON routes of datasets, examples and files."""
