from tiebreak.server.access import Permission
from tiebreak.server.datasets import pages
from tiebreak.server.datasets.routes import datasets, examples, files
from tiebreak.server.feature import Feature
from tiebreak.server.web.registry import Nav, Pages

_ID = "[0-9a-fA-F-]{36}"

FEATURE = Feature(
    routers=[datasets.router, files.router, examples.router],
    pages=Pages(
        __file__,
        [pages.router],
        nav=[Nav("Datasets", "datasets", "dataset", Permission.READ, key="d", order=30)],
        slots={"run.actions": pages.add_to_dataset_button, "runs.selected": pages.add_to_dataset_button},
        search=pages.search_datasets,
        sdk_links=[f"/datasets/{_ID}(/e/{_ID}|/compare)?"],
    ),
)
