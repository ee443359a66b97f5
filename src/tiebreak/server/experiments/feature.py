from tiebreak.server.core.context import Feature
from tiebreak.server.datasets.events import DatasetDeleting
from tiebreak.server.experiments import comparative, pages, routes

FEATURE = Feature(routers=[routes.router], listeners={DatasetDeleting: comparative.forget_dataset}, pages=pages.PAGES)
