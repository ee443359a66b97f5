"""The JSON routes of evaluators, rules and spend."""
