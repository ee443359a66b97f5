from tiebreak.server.core.context import Feature
from tiebreak.server.traces import ingest_routes, project_routes, run_routes, search

FEATURE = Feature(
    routers=[ingest_routes.router, project_routes.router, run_routes.router],
    jobs={search.INDEX_JOB: search.index_backlog},
)
