"""Evaluates two instructions with the LangSmith SDK."""

import os

from classify import INSTRUCTION, classify
from langsmith import Client

REVIEWS = {
    "I love this kettle.": "positive",
    "Great sound, and it came early.": "positive",
    "The best boots I have owned.": "positive",
    "It broke in a week.": "negative",
    "Awful smell, sent it back.": "negative",
    "The worst purchase of the year.": "negative",
}


def correct(outputs: dict, reference_outputs: dict) -> bool:
    return outputs["label"] == reference_outputs["label"]


if __name__ == "__main__":
    client = Client(web_url=os.environ["LANGSMITH_ENDPOINT"].removesuffix("/api/v1"))
    if not client.has_dataset(dataset_name="reviews"):
        client.create_dataset("reviews")
        examples = [{"inputs": {"review": text}, "outputs": {"label": label}} for text, label in REVIEWS.items()]
        client.create_examples(dataset_name="reviews", examples=examples)
    for name, instruction in {"vague": "What is the mood of this review?", "exact": INSTRUCTION}.items():
        client.evaluate(
            lambda inputs, instruction=instruction: {"label": classify(inputs["review"], instruction)},
            data="reviews",
            evaluators=[correct],
            experiment_prefix=name,
        )
