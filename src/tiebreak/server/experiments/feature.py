from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import DatasetDeleting
from tiebreak.server.experiments import comparative, grid_reading, pages, routes
from tiebreak.server.traces.projects import ProjectEnded

FEATURE = Feature(
    routers=[routes.router],
    listeners={DatasetDeleting: comparative.forget_dataset, ProjectEnded: grid_reading.plan_reading},
    jobs={grid_reading.READ_AHEAD: grid_reading.read_ahead},
    pages=pages.PAGES,
)
