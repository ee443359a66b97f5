from functools import partial

import pytest

import tiebreak


@pytest.fixture
def compare(lite):
    """`tiebreak.compare` on this workspace, without review."""
    return partial(tiebreak.compare, url=lite.url, api_key=lite.key, review=False)


@pytest.fixture
def numbers(lite):
    """Makes a dataset of `{"n": 0}`, `{"n": 1}` and so on, each with twice that as its reference."""

    def make(size, name="numbers"):
        examples = [{"inputs": {"n": n}, "outputs": {"answer": 2 * n}} for n in range(size)]
        lite.sdk.create_examples(dataset_id=lite.sdk.create_dataset(name).id, examples=examples)
        return name

    return make
