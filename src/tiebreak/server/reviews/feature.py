from tiebreak.server.core.context import Feature
from tiebreak.server.reviews import contents, item_routes, pages, queue_routes
from tiebreak.server.traces.deletion import TracesDeleting
from tiebreak.server.traces.projects import ProjectDeleting

FEATURE = Feature(
    routers=[queue_routes.router, item_routes.router],
    pages=pages.PAGES,
    listeners={ProjectDeleting: contents.forget_project, TracesDeleting: contents.forget_traces},
)
