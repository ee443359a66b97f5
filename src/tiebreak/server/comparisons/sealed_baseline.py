"""A baseline whose model has been retired cannot be run, so its answers are copied from earlier gate runs."""

from collections import defaultdict
from uuid import uuid4

import sqlalchemy as sa
from msgspec.structs import replace

from tiebreak.gate.evidence import Plan
from tiebreak.gate.messages import Results, Run
from tiebreak.server.access.roles import Principal
from tiebreak.server.comparisons import catalog, recording, results
from tiebreak.server.comparisons.catalog import Comparison
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.examples import revisions_at
from tiebreak.server.datasets.versions import PinnedDataset

Answers = dict[str, list[Run]]
"""By example."""

_SEARCHED = 200
_NO_ANSWER = "Production's model is gone, and no earlier comparison holds its answer to this example."


def find_answers(conn: sa.Connection, last: Comparison, plan: Plan, dataset: PinnedDataset) -> Answers:
    """Return the baseline's latest answers to the plan's examples as they are now, from either side of any run."""
    baseline = plan.side("baseline")
    now = {str(each.id): each.digest for each in revisions_at(conn, dataset.dataset_id, dataset.as_of)}
    wanted, found = {case.id for case in plan.cases}, Answers()
    for earlier in catalog.list_evidence(conn, last.workspace_id, _SEARCHED, dataset_id=dataset.dataset_id):
        for name in earlier.plan.sides:
            side = earlier.plan.side(name)
            if not wanted or (
                side.commits != baseline.commits if baseline.commits else side.identity != baseline.identity
            ):
                continue
            then = revisions_at(conn, dataset.dataset_id, earlier.dataset_version)
            unchanged = wanted & {str(each.id) for each in then if each.digest == now.get(str(each.id))}
            runs: Answers = defaultdict(list)
            for run in sorted(results.load_results(conn, earlier, unchanged).runs, key=lambda run: run.repetition):
                if run.side == name and run.error is None:
                    runs[run.example].append(run)
            found |= runs
            wanted -= runs.keys()
    return found


def with_gaps_marked(plan: Plan, answers: Answers) -> Plan:
    cases = tuple(replace(case, unpaired=case.id not in answers) for case in plan.cases)
    said = "Production's model was not found (404), so the baseline is its answers from earlier comparisons."
    return replace(plan, cases=cases, warnings=(*plan.warnings, said))


def copy_in(tx: Transaction, who: Principal, comparison: Comparison, plan: Plan, answers: Answers) -> None:
    """An example with no answer gets an error, which is what production gives for it."""
    copies, when = Results(), {"start_time": comparison.created_at, "end_time": comparison.created_at}
    for case in plan.cases:
        gone = Run(id=uuid4(), example=case.id, side="baseline", repetition=0, error=_NO_ANSWER, **when)  # type: ignore[arg-type]
        runs = answers.get(case.id, [gone])
        for repetition in range(plan.policy.repetitions):
            copies.append(replace(runs[repetition % len(runs)], id=uuid4(), side="baseline", repetition=repetition))
    held_out = {case.id: case.held_out for case in plan.cases}
    recording.store(tx, who, comparison, held_out, copies, recording.inputs_of(tx.conn, comparison, held_out, copies))
