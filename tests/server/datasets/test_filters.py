import pytest
from langsmith.utils import LangSmithError

ROWS = [
    {"inputs": {"q": "Refund 50% now"}, "metadata": {"lang": "en", "level": 1, "labels": ["a", "b"]}, "split": "hard"},
    {"inputs": {"q": "Où est-il?"}, "metadata": {"lang": "fr", "level": 2, "user": {"tier": "en"}, "ok": True}},
    {"inputs": {"q": "other"}, "reference_outputs": {"a": "refund"}, "metadata": {"ok": 1}},
]

MATCHES = {
    """has(metadata, '{"lang": "en"}')""": [0],
    """has(metadata, '{"labels": ["b"]}')""": [0],
    """has(metadata, '{"ok": true}')""": [1],
    """and(not(has(metadata, '{"lang": "en"}')), exists(metadata, "lang"))""": [1],
    """or(exists(metadata, "user.tier"), has(split, "hard"))""": [0, 1],
    """and(eq(metadata_key, "lang"), eq(metadata_value, "fr"))""": [1],
    """and(eq(metadata_key, "lang"), eq(metadata_value, 2))""": [],
    """in(metadata.lang, ["fr", "de"])""": [1],
    """neq(metadata.lang, "en")""": [1, 2],
    r"""like(inputs.q, "%50\% _ow")""": [0],
    """notlike(inputs, "%OÙ%")""": [0, 2],
    """eq(outputs, null)""": [0, 1],
    """gt(modified_at, "2020-01-01")""": [0, 1, 2],
    """search("REFUND")""": [0, 2],
    "metadata.level:>1 OR split:hard": [0, 1],
}


@pytest.fixture
def matching(lite):
    lite.sdk.create_dataset("qa")
    ids = lite.sdk.create_examples(dataset_name="qa", examples=ROWS)["example_ids"]
    return lambda **query: [ids.index(str(each.id)) for each in lite.sdk.list_examples(dataset_name="qa", **query)]


def test_filters_keep_the_matching_examples(matching):
    assert {text: matching(filter=text) for text in MATCHES} == MATCHES


def test_conditions_combine(matching):
    assert matching(metadata={"user": {"tier": "en"}}) == [1]
    assert matching(metadata={"dataset_split": ["base"]}, filter='exists(metadata, "lang")') == [1]
    assert matching(splits=["hard", "base"], metadata={"level": 1}) == [0]


def test_a_mistaken_filter_is_explained(matching):
    for text, message in (
        ('eq(metdata, "x")', "Did you mean.*metadata"),
        ('has(metadata, "{")', "not valid JSON"),
        ('gt(created_at, "soon")', "compared with a time"),
        ("and(", "column 5"),
    ):
        with pytest.raises(LangSmithError, match=f"422.*{message}"):
            matching(filter=text)
