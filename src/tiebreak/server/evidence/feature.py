from tiebreak.server.datasets import DatasetDeleting, ExamplesPurging
from tiebreak.server.evidence import dependents
from tiebreak.server.evidence.dependents import dataset_deleting, examples_purging, project_deleting
from tiebreak.server.feature import Feature
from tiebreak.server.traces import ProjectDeleting

FEATURE = Feature(
    listeners={
        DatasetDeleting: dataset_deleting,
        ProjectDeleting: project_deleting,
        ExamplesPurging: examples_purging,
    },
    dependents=[dependents.find],
)
