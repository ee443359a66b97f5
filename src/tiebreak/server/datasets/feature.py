from tiebreak.server.datasets import (
    dataset_routes,
    file_routes,
    pages,
    preview_routes,
    reading_routes,
    version_routes,
    writing_routes,
)
from tiebreak.server.feature import Feature

FEATURE = Feature(
    routers=[
        dataset_routes.router,
        file_routes.router,
        preview_routes.router,
        version_routes.router,
        reading_routes.router,
        writing_routes.router,
    ],
    pages=pages.PAGES,
)
