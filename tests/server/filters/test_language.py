from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiebreak.server.errors import Invalid
from tiebreak.server.filters.language import And, FieldComparison, Not, Or, Search, format_filter, parse_filter

FAILED = FieldComparison("eq", "status", "error")
SLOW = FieldComparison("gt", "latency", 5)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ('and(eq(status, "error"), gt(latency, 5))', And((FAILED, SLOW))),
        ("or (\n eq('status', 'error'),\n not(gt(\"latency\", 5)))", Or((FAILED, Not(SLOW)))),
        ('in(name, ["a", 2, -0.5, null, true])', FieldComparison("in", "name", ("a", 2, -0.5, None, True))),
        ("""has(metadata, '{"k": "v"}')""", FieldComparison("has", "metadata", '{"k": "v"}')),
        (r"""search('it\'s C:\docs \u00e9')""", Search("it's C:\\docs é")),
        ("gt(latency, 5s)", FieldComparison("gt", "latency", "5s")),
        ("eq(metadata_value, 70000000000000000001)", FieldComparison("eq", "metadata_value", 70000000000000000001)),
        ("status:error AND latency:>5", And((FAILED, SLOW))),
        ("status:error latency:>5 OR refund", Or((And((FAILED, SLOW)), Search("refund")))),
        ('NOT (status:error OR latency:>5) -"no luck"', And((Not(Or((FAILED, SLOW))), Not(Search("no luck"))))),
        ('name:"My agent"', FieldComparison("eq", "name", "My agent")),
        ("name:get_*", FieldComparison("like", "name", r"get\_%")),
        ("name:~50%", FieldComparison("like", "name", r"%50\%%")),
        ("tags:production", FieldComparison("has", "tags", "production")),
        ("start_time:<2025-01-01T00:00:00Z", FieldComparison("lt", "start_time", "2025-01-01T00:00:00Z")),
        ("ORDER ANDROID NOTE", And((Search("ORDER"), Search("ANDROID"), Search("NOTE")))),
    ],
)
def test_both_spellings_are_read(text, tree):
    assert parse_filter(text) == tree


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("feedback.tone.score:>=0.5", 'and(eq(feedback_key, "tone"), gte(feedback_score, 0.5))'),
        ("feedback.tone:-1", 'and(eq(feedback_key, "tone"), eq(feedback_score, -1))'),
        ('feedback."my key":rude', 'and(eq(feedback_key, "my key"), eq(feedback_value, "rude"))'),
        ("metadata.user.zip:00731", 'and(eq(metadata_key, "user.zip"), eq(metadata_value, "00731"))'),
        ("metadata.user:*", 'eq(metadata_key, "user")'),
    ],
)
def test_a_dotted_field_names_one_entry(short, long):
    assert parse_filter(short) == parse_filter(long)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('eq(name, "x"', "column 13: it ends too early"),
        ('eq(name "x")', "column 9"),
        ('and(equals(name, "x"))', r"column 5: equals\(\) is not one of"),
        ("eq(name)", "takes a field and a value"),
        ('in(name, "x")', "a list"),
        ("and()", "takes conditions"),
        ("", "ends too early"),
        ("not(" * 400 + "eq(a, 1)" + ")" * 400, "levels deep"),
        ("a " * 600, "more than 500 conditions"),
        ("a" * 100_001, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_explained(text, message):
    with pytest.raises(Invalid, match=message):
        parse_filter(text)


texts = st.text(max_size=12)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
conditions = st.one_of(
    st.builds(Search, texts),
    st.builds(FieldComparison, st.sampled_from(["eq", "neq", "gt", "gte", "lt", "lte", "has"]), texts, scalars),
    st.builds(FieldComparison, st.sampled_from(["like", "notlike", "exists"]), texts, texts),
    st.builds(FieldComparison, st.just("in"), texts, st.lists(scalars, max_size=3).map(tuple)),
)


def combined(inner):
    parts = st.lists(inner, min_size=1, max_size=3).map(tuple)
    return st.builds(Not, inner) | st.builds(And, parts) | st.builds(Or, parts)


@settings(max_examples=200)
@given(st.recursive(conditions, combined, max_leaves=8))
def test_a_printed_filter_parses_back(tree):
    assert parse_filter(format_filter(tree)) == tree


PIECES = [*"()[],:\"'\\ ->*~\x00\ud83d", "and(", "not(", "eq(", "in(", "search(", " OR ", "NOT ", "a", "1e999", "\\u12"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*PIECES, "feedback.", "metadata.", "eq(a, 1)"]), max_size=10).map("".join))
def test_garbage_is_refused_or_read_but_never_crashes(text):
    with suppress(Invalid):
        tree = parse_filter(text)
        assert parse_filter(format_filter(tree)) == tree
