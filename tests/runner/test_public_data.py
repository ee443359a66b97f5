"""Replays published verdicts through `tiebreak.compare`. The expected figures are the data's authors' own."""

import json
from collections import Counter

import pytest

from support.needs import shared_data

# Per slice: a wins, b wins and ties, for the human majority and for PandaLM-7B.
PANDALM = {
    "bloom-7b_cerebras-gpt-6.7B": ((59, 30, 11), (57, 31, 12)),
    "bloom-7b_llama-7b": ((28, 72, 11), (37, 57, 17)),
    "bloom-7b_opt-7b": ((43, 35, 11), (46, 36, 7)),
    "bloom-7b_pythia-6.9b": ((47, 49, 11), (51, 41, 15)),
    "cerebras-gpt-6.7B_llama-7b": ((24, 80, 6), (26, 75, 9)),
    "cerebras-gpt-6.7B_opt-7b": ((33, 49, 9), (37, 45, 9)),
    "cerebras-gpt-6.7B_pythia-6.9b": ((27, 53, 11), (33, 52, 6)),
    "llama-7b_opt-7b": ((71, 24, 11), (60, 33, 13)),
    "llama-7b_pythia-6.9b": ((58, 27, 9), (46, 41, 7)),
    "opt-7b_pythia-6.9b": ((32, 53, 15), (40, 48, 12)),
}


@pytest.mark.slow
@pytest.mark.parametrize(("column", "rater"), [(0, "humans"), (1, "pandalm-7b")])
def test_pandalm_counts_per_slice(compare, column, rater):
    rows = {row["id"]: row for row in map(json.loads, shared_data("pandalm.jsonl").read_text("utf-8").splitlines())}

    def side(letter):
        return lambda inputs: {"side": letter, "text": rows[inputs["id"]][f"output_{letter}"]}

    def recorded(inputs, outputs):
        row = rows[inputs["id"]]
        winner = Counter(row["human"]).most_common(1)[0][0] if rater == "humans" else row["judge"][rater]["ab"]
        return [output["side"] == winner for output in outputs]

    examples = [{"inputs": {"id": key, "task": row["input"]}, "split": row["slice"]} for key, row in rows.items()]
    report = compare(side("a"), side("b"), examples, judge=recorded, early_stop=False)
    counts = {each.name: (each.count.losses, each.count.wins, each.count.ties) for each in report.slices}
    assert counts == {name: expected[column] for name, expected in PANDALM.items()}
    assert report.verdict == "block"  # in some slices b is clearly the worse model
