"""Sides that are not functions: files, finished experiments and HTTP endpoints."""

import json
import shutil
import subprocess

import pytest

from support.needs import ROOT, missing
from support.team import Team
from tiebreak import TiebreakError


def correct(outputs, reference_outputs):
    return [str(output["answer"]) == str(reference_outputs["answer"]) for output in outputs]


def test_files_of_recorded_outputs(compare, numbers, tmp_path):
    old, new, dataset = tmp_path / "old.jsonl", tmp_path / "new.csv", numbers(6)
    old.write_text("\n".join(json.dumps({"inputs": {"n": n}, "outputs": {"answer": -1}}) for n in range(6)))
    new.write_text("\ufeffN;answer\r\n" + "".join(f"{n};{2 * n}\r\n" for n in reversed(range(6))), encoding="utf-8")
    assert compare(old, str(new), dataset, judge=correct).wins == 6

    new.write_text("n,answer\n0,0\n")
    with pytest.raises(TiebreakError, match=r"new\.csv has 0 rows for the example"):
        compare(old, new, dataset, judge=correct)
    with pytest.raises(TiebreakError, match=r"Cannot read .*absent\.jsonl"):
        compare(old, tmp_path / "absent.jsonl", dataset, judge=correct)


def test_finished_experiments_are_paired_by_repetition(lite, compare, numbers):
    def experiment(factor, repetitions=3, size=6):
        examples = list(lite.sdk.list_examples(dataset_name="numbers"))[:size]
        return lite.sdk.evaluate(
            lambda inputs: {"answer": factor * inputs["n"] or factor - 2}, data=examples, num_repetitions=repetitions
        )

    numbers(8)
    old, new = experiment(3), experiment(2)
    report = compare(old, new.experiment_name, judge=correct)
    assert (report.verdict, report.wins, report.judge.verdicts) == ("pass", 6, 18)
    with pytest.raises(TiebreakError, match="has 1 run of"):
        compare(old, experiment(2, repetitions=1), judge=correct)
    with pytest.raises(TiebreakError, match="has no run of"):
        compare(old, experiment(2, size=7), judge=correct)


@pytest.mark.slow
def test_the_node_example_is_a_side_that_echoes_its_commit(lite, tmp_path):
    if not shutil.which("node"):
        missing("needs Node")
    with subprocess.Popen(
        ["node", ROOT / "examples/node_target/server.mjs", "0"], stdout=subprocess.PIPE, text=True
    ) as node:
        try:
            team = Team(lite, tmp_path, target=node.stdout.readline().strip())
            report = team.compare(team.push("quality 2"))
        finally:
            node.terminate()
    assert (report.verdict, report.candidate.kind, len(report.candidate.app_version)) == ("pass", "http", 12)
    with pytest.raises(TiebreakError, match="Cannot reach the application"):
        team.compare()
