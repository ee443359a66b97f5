from tiebreak.gate.evidence import EVIDENCE_KINDS
from tiebreak.server.comparisons import results
from tiebreak.server.comparisons.creation import delete_comparisons
from tiebreak.server.comparisons.tables import comparisons
from tiebreak.server.core.context import Feature
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.events import DatasetDeleting, ExamplesPurging
from tiebreak.server.traces.projects import ProjectDeleting

# Evidence is left for `releases` to find, which then vetoes the whole deletion.
_NOT_EVIDENCE = comparisons.c.kind.not_in(EVIDENCE_KINDS)


def _dataset_deleting(tx: Transaction, event: DatasetDeleting) -> None:
    delete_comparisons(tx, event.who.workspace_id, _NOT_EVIDENCE & (comparisons.c.dataset_id == event.dataset_id))


def _project_deleting(tx: Transaction, event: ProjectDeleting) -> None:
    sides = (comparisons.c.baseline_experiment == event.project.id) | (
        comparisons.c.candidate_experiment == event.project.id
    )
    delete_comparisons(tx, event.who.workspace_id, _NOT_EVIDENCE & sides)


def _examples_purging(tx: Transaction, event: ExamplesPurging) -> None:
    results.erase_examples(tx, event.who.workspace_id, event.dataset_id, event.example_ids)


FEATURE = Feature(
    listeners={
        DatasetDeleting: _dataset_deleting,
        ProjectDeleting: _project_deleting,
        ExamplesPurging: _examples_purging,
    }
)
