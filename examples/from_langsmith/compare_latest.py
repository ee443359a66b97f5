"""The first thing to add after the move: a verdict on two experiments, with the evaluator that they already use."""

from langsmith import Client
from run_evaluate import correct

import tiebreak

experiments = sorted(Client().list_projects(reference_dataset_name="reviews"), key=lambda each: each.start_time)
baseline, candidate = (f"experiment:{each.name}" for each in experiments[-2:])
report = tiebreak.compare(baseline=baseline, candidate=candidate, checks=[correct], review=False)
print(report.verdict, f"{report.wins} wins, {report.losses} losses, {report.ties} ties", report.url)
