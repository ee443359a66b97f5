from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import DatasetDeleting, ExamplesPurging
from tiebreak.server.evidence.dependents import dataset_deleting, examples_purging, project_deleting
from tiebreak.server.traces.projects import ProjectDeleting

FEATURE = Feature(
    listeners={
        DatasetDeleting: dataset_deleting,
        ProjectDeleting: project_deleting,
        ExamplesPurging: examples_purging,
    }
)
