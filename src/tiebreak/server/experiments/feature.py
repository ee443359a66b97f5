from tiebreak.server.datasets import DatasetDeleting
from tiebreak.server.experiments import comparative, dependents, grid_reading, pages, routes
from tiebreak.server.feature import Feature
from tiebreak.server.traces import ProjectEnded

FEATURE = Feature(
    routers=[routes.router],
    listeners={DatasetDeleting: comparative.forget_dataset, ProjectEnded: grid_reading.plan_reading},
    jobs={grid_reading.READ_AHEAD: grid_reading.read_ahead},
    pages=pages.PAGES,
    dependents=[dependents.find],
)
