import pytest
from classify import classify
from langsmith import testing


@pytest.mark.langsmith(test_suite_name="reviews-pytest", output_keys=["label"])
@pytest.mark.parametrize(("review", "label"), [("I love it.", "positive"), ("It broke.", "negative")])
def test_label(review, label):
    answer = classify(review)
    testing.log_outputs({"label": answer})
    assert answer == label
