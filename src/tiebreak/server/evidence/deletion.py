"""What becomes of comparisons when their dataset, experiment or examples go."""

from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.evidence import EVIDENCE_KINDS
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.events import DatasetDeleting, ExamplesPurging
from tiebreak.server.evidence import catalog, results
from tiebreak.server.evidence.tables import comparison_holes, comparison_results, comparisons
from tiebreak.server.traces.projects import ProjectDeleting

# Evidence is left for `releases` to find, which then vetoes the whole deletion.
_NOT_EVIDENCE = comparisons.c.kind.not_in(EVIDENCE_KINDS)


def dataset_deleting(tx: Transaction, event: DatasetDeleting) -> None:
    _delete_comparisons(tx, event.who.workspace_id, _NOT_EVIDENCE & (comparisons.c.dataset_id == event.dataset_id))


def project_deleting(tx: Transaction, event: ProjectDeleting) -> None:
    sides = (comparisons.c.baseline_experiment == event.project.id) | (
        comparisons.c.candidate_experiment == event.project.id
    )
    _delete_comparisons(tx, event.who.workspace_id, _NOT_EVIDENCE & sides)


def examples_purging(tx: Transaction, event: ExamplesPurging) -> None:
    results.erase_examples(tx, event.who.workspace_id, event.dataset_id, event.example_ids)


def _delete_comparisons(tx: Transaction, workspace_id: UUID, which: sa.ColumnElement[bool]) -> None:
    """Delete comparisons with their sealed copies, keeping any batch that another still uses."""
    for comparison in catalog.list_comparisons(tx.conn, workspace_id, which):
        tx.conn.execute(comparisons.delete().filter_by(id=comparison.id))
        tx.conn.execute(comparison_holes.delete().filter_by(comparison_id=comparison.id))
        for batch in (comparison.id, *comparison.batches.values()):
            in_use = (comparisons.c.baseline_batch == batch) | (comparisons.c.candidate_batch == batch)
            if not catalog.list_comparisons(tx.conn, workspace_id, in_use, limit=1, dataset_id=comparison.dataset_id):
                tx.conn.execute(comparison_results.delete().filter_by(batch=batch))
