"""Conditions on inputs and outputs. Those are stored compressed, so they are tested here rather than in SQL."""

from collections.abc import Callable
from typing import Any

from tiebreak.server.db.word_index import words_in
from tiebreak.server.filters.language import And, FieldComparison, Filter, Not, Or, Search
from tiebreak.server.filters.like import is_like
from tiebreak.server.traces.filters.columns import ORDERINGS, options, wrong_operator
from tiebreak.server.traces.filters.entries import HasEntry
from tiebreak.server.traces.labels import flatten, value_number, value_text

Test = Callable[[str], bool]


def payload_test(entry: HasEntry) -> Callable[[dict[str, Any]], bool]:
    """Return the test of a run's body. A key stands for everything nested under it too."""
    key_fits, value_fits = _test(entry.key or And(())), _test(And(entry.rest))

    def fits(name: str) -> bool:
        return key_fits(name) or any(key_fits(name[:at]) for at, letter in enumerate(name) if letter == ".")

    def test(body: dict[str, Any]) -> bool:
        payload = body.get(f"{entry.family}s")
        return bool(payload) and any(fits(name) and value_fits(text) for name, text in flatten("", payload))

    return test


def implied_words(entry: HasEntry) -> set[bytes]:
    """Return words that the text index holds for every match. It leaves out fractions and JSON's constants."""
    texts = [part.value for part in entry.rest if isinstance(part, FieldComparison) and part.operator in ("eq", "has")]
    words = words_in(" ".join(text for text in texts if isinstance(text, str)))
    return {word for word in words if not word[:1].isdigit()} - {b"true", b"false", b"null"}


def _test(node: Filter) -> Test:
    assert not isinstance(node, Search)
    match node:
        case Not(part):
            test = _test(part)
            return lambda text: not test(text)
        case And(parts) | Or(parts):
            tests, quantifier = [_test(part) for part in parts], all if isinstance(node, And) else any
            return lambda text: quantifier(test(text) for test in tests)
    name, value = node.operator, node.value
    if name in ("like", "notlike"):
        return lambda text: is_like(text, str(value)) == (name == "like")
    if name in ORDERINGS and isinstance(value, str):
        return lambda text: ORDERINGS[name](text, value)
    if name in ORDERINGS and value is not None:
        return lambda text: (number := value_number(text)) is not None and ORDERINGS[name](number, value)
    if name == "has" and (words := words_in(value_text(value))):
        return lambda text: words <= words_in(text)
    if name in ("eq", "neq", "in", "has"):
        wanted = {value_text(each) for each in options(node)}
        return lambda text: (text in wanted) != (name == "neq")
    raise wrong_operator(node)
