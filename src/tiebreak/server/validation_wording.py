"""Plain sentences for what validators find wrong with a field."""

import re

REQUIRED = "This is required."
UNKNOWN = "There is no such field."

_TYPES = {
    "text": ("str", "string"),
    "a whole number": ("int",),
    "a number": ("float", "finite", "decimal"),
    "true or false": ("bool",),
    "a list": ("list", "array", "tuple", "set", "frozen"),
    "a JSON object": ("dict", "object", "model", "dataclass"),
    "an ID in the form of a UUID": ("uuid",),
    "a date, as in 2026-01-31": ("date",),
    "a date or a time, as in 2026-01-31T09:30:00Z": ("datetime", "timezone"),
    "a URL": ("url",),
}
_BOUNDS = {">": "more than", ">=": "at least", "<": "less than", "<=": "at most"}
_RANGES = {"A-Za-z": "letters", "a-zA-Z": "letters", "a-z": "lower-case letters", "0-9": "digits"}
_NAME_PATTERN = re.compile(r"\^(?:\[([^^\]]+)\])?\[([^^\]]+)\](?:\{\d+,(\d+)\}|[*+])(?:\$|\\Z)")


def of_type(name: str) -> str | None:
    return next((f"This must be {words}." for words, names in _TYPES.items() if name in names), None)


def bound(sign: str, limit: object) -> str:
    return f"This must be {_BOUNDS[sign]} {str(limit).removesuffix('.0')}."


def length(sign: str, limit: int, *, is_text: bool) -> str:
    if (sign, limit) == (">=", 1):
        return "This cannot be empty."
    return f"This must have {_BOUNDS[sign]} {limit:,} {'character' if is_text else 'item'}{'s' * (limit != 1)}."


def pattern(regex: str) -> str:
    if regex == r"\S":
        return "This cannot be empty."
    if "@" in regex:
        return "This must be an email address."
    if not (name := _NAME_PATTERN.fullmatch(regex)):
        return "This has a character that is not allowed here."
    first, others, most = name.groups()
    start = f", and start with {_characters(first, 'or')}" if first else ""
    limit = f" At most {int(most) + bool(first)} characters fit." if most else ""
    return f"Use only {_characters(others, 'and')}{start}.{limit}"


def sentence(text: str) -> str:
    """Complete a validator's own remark, such as "must be a JSON object"."""
    if text.startswith(("must ", "should ", "needs ", "is ")):
        text = f"this {text}"
    if re.match(r"[a-z]+ ", text):  # a field's name, such as thread_filter, keeps its case
        text = text[0].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."


def _characters(character_class: str, conjunction: str) -> str:
    tokens = re.findall("|".join([*_RANGES, r"[^\\]"]), character_class)
    *firsts, last = (_RANGES.get(token, f"'{token}'") for token in tokens)
    return f"{', '.join(firsts)} {conjunction} {last}" if firsts else last
