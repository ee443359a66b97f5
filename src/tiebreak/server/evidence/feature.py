from tiebreak.server.datasets import DatasetDeleting, ExamplesPurging
from tiebreak.server.evidence import dependents
from tiebreak.server.feature import Feature
from tiebreak.server.traces import ProjectDeleting

FEATURE = Feature(
    listeners={
        DatasetDeleting: dependents.dataset_deleting,
        ProjectDeleting: dependents.project_deleting,
        ExamplesPurging: dependents.examples_purging,
    },
    dependents=[dependents.find],
)
