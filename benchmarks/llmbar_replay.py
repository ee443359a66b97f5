"""Replays LLMBar's recorded judge verdicts through `tiebreak.compare` in both orders, and prints its authors' table.

Cells are accuracy / positional agreement, in percent, computed from what the server stored. A verdict that was not
recorded is a judge failure here; as in the paper it counts as wrong, and two of them as agreeing.
Data: Zeng et al., "Evaluating Large Language Models at Evaluating Instruction Following", ICLR 2024.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from harness import print_table, scratch_server

import tiebreak
from tiebreak.client.api import connect

SLICES = ("natural", "neighbor", "gptinst", "gptout", "manual")
LETTERS = {"baseline": "a", "candidate": "b"}


def replay(rows, name):
    def recorded(inputs, outputs):
        order = "".join(output["side"] for output in outputs)
        if (winner := rows[inputs["id"]]["judge"][name][order]) is None:
            raise LookupError("no usable verdict was recorded")
        return [output["side"] == winner for output in outputs]

    def side(letter):
        return lambda inputs: {"side": letter, "text": rows[inputs["id"]][f"output_{letter}"]}

    examples = [{"inputs": {"id": key, "task": row["input"]}, "split": row["slice"]} for key, row in rows.items()]
    report = tiebreak.compare(
        side("a"), side("b"), examples, judge=recorded, order="both", early_stop=False, review=False
    )
    correct, agreeing = defaultdict(list), defaultdict(list)
    for offset in range(0, len(rows), 200):
        for view in connect().get(f"/comparisons/{report.id}/examples", offset=offset, limit=200)["items"]:
            row, chosen = (
                rows[view["inputs"]["id"]],
                {each["first"]: LETTERS[each["winner"]] for each in view["judgements"]},
            )
            correct[row["slice"]] += [chosen.get(first) == row["human"][0] for first in LETTERS]
            agreeing[row["slice"]].append(chosen.get("baseline") == chosen.get("candidate"))
    return [
        " / ".join(f"{100 * sum(part[each]) / len(part[each]):.1f}" for part in (correct, agreeing)) for each in SLICES
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="llmbar.jsonl")
    rows = {row["id"]: row for row in map(json.loads, parser.parse_args().data.read_text("utf-8").splitlines())}
    with scratch_server():
        print_table(("Judge", *SLICES), [(name, *replay(rows, name)) for name in next(iter(rows.values()))["judge"]])


if __name__ == "__main__":
    main()
