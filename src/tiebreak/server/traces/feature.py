from tiebreak.server.core.context import Feature
from tiebreak.server.traces import (
    ingest_routes,
    pages,
    price_routes,
    project_routes,
    run_routes,
    search,
    thread_routes,
    v2_project_routes,
    v2_run_routes,
)
from tiebreak.server.traces.otlp import routes as otlp_routes

FEATURE = Feature(
    routers=[
        ingest_routes.router,
        otlp_routes.router,
        project_routes.router,
        run_routes.router,
        v2_project_routes.router,
        v2_run_routes.router,
        thread_routes.router,
        price_routes.router,
    ],
    pages=pages.PAGES,
    jobs={search.INDEX_JOB: search.index_backlog},
)
