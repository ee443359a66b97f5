from tiebreak.server.datasets import DatasetDeleting
from tiebreak.server.experiments import dependents, grid_cache, pages, routes
from tiebreak.server.feature import Feature
from tiebreak.server.traces import ProjectEnded
from tiebreak.server.web.registry import Pages

FEATURE = Feature(
    routers=[routes.router],
    listeners={DatasetDeleting: dependents.dataset_deleting, ProjectEnded: grid_cache.schedule_read_ahead},
    jobs={grid_cache.READ_AHEAD_JOB: grid_cache.read_ahead},
    pages=Pages(
        __file__, [pages.router], slots={"dataset.tabs": pages.experiments_tab}, search=pages.search_experiments
    ),
    dependents=[dependents.find_dependents],
)
