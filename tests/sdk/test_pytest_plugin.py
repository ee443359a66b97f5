import os
import subprocess
import sys

import pytest

SUITE = """
import pytest
from langsmith import expect, testing


@pytest.mark.langsmith(output_keys=["answer"])
@pytest.mark.parametrize(("n", "answer"), [(2, 4), (3, 6)])
def test_square(n, answer):
    testing.log_outputs({"answer": n * n})
    testing.log_feedback(key="size", score=n * n)
    expect(n).to_be_greater_than(0)
    assert n * n == answer
"""


@pytest.mark.slow
def test_a_rerun_records_a_second_experiment_on_the_same_examples(lite, tmp_path):
    (tmp_path / "test_sums.py").write_text(SUITE)
    env = os.environ | lite.env | {"LANGSMITH_TEST_SUITE": "sums", "LANGSMITH_TRACING": "true"}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env.pop("PYTEST_XDIST_TESTRUNUID", None)  # the plugin would take both runs for one
    for _ in range(2):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "langsmith.pytest_plugin"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
        assert "1 failed, 1 passed" in done.stdout, done.stdout + done.stderr

    assert sorted(example.inputs["n"] for example in lite.sdk.list_examples(dataset_name="sums")) == [2, 3]
    experiments = list(lite.sdk.list_projects(reference_dataset_name="sums"))
    assert len(experiments) == 2
    for experiment in experiments:
        results = lite.sdk.get_experiment_results(project_id=experiment.id)
        assert {key: results["feedback_stats"][key]["avg"] for key in ("pass", "size")} == {"pass": 0.5, "size": 6.5}
        statuses = {row.inputs["n"]: [run.status for run in row.runs] for row in results["examples_with_runs"]}
        assert statuses == {2: ["success"], 3: ["error"]}
