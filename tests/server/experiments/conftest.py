import pytest


@pytest.fixture
def sums():
    """Return a function that creates the dataset `sums`, whose example n expects the answer 2n."""

    def create(ws, size=4):
        dataset = ws.sdk.create_dataset("sums")
        examples = [{"inputs": {"n": n}, "outputs": {"answer": 2 * n}} for n in range(size)]
        ws.sdk.create_examples(dataset_id=dataset.id, examples=examples)
        return dataset

    return create
