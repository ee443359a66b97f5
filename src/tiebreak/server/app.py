"""Wires the features into one application."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import sqlalchemy as sa
from fastapi import FastAPI

from tiebreak.errors import TiebreakError
from tiebreak.server import dependents, info, unsupported
from tiebreak.server.access.feature import FEATURE as ACCESS
from tiebreak.server.access.hosts import HostCheck
from tiebreak.server.comparisons.feature import FEATURE as COMPARISONS
from tiebreak.server.core import changes, error_replies, migrate
from tiebreak.server.core.admission import Admission
from tiebreak.server.core.context import Feature, Server
from tiebreak.server.core.database import Database
from tiebreak.server.core.jobs import Worker
from tiebreak.server.core.metrics import Observed
from tiebreak.server.core.paths import CanonicalPaths, PathPrefix
from tiebreak.server.core.routing import Routes
from tiebreak.server.core.settings import MAX_BODY_BYTES, Settings
from tiebreak.server.core.signing import Signer
from tiebreak.server.core.web import serving
from tiebreak.server.datasets.feature import FEATURE as DATASETS
from tiebreak.server.evaluators.feature import FEATURE as EVALUATORS
from tiebreak.server.evidence.feature import FEATURE as EVIDENCE
from tiebreak.server.experiments.feature import FEATURE as EXPERIMENTS
from tiebreak.server.feedback.feature import FEATURE as FEEDBACK
from tiebreak.server.models.feature import FEATURE as MODELS
from tiebreak.server.monitoring.feature import FEATURE as MONITORING
from tiebreak.server.playground.feature import FEATURE as PLAYGROUND
from tiebreak.server.policies.feature import FEATURE as POLICIES
from tiebreak.server.privacy.feature import FEATURE as PRIVACY
from tiebreak.server.prompts.feature import FEATURE as PROMPTS
from tiebreak.server.releases.feature import FEATURE as RELEASES
from tiebreak.server.restricted.feature import FEATURE as RESTRICTED
from tiebreak.server.reviews.feature import FEATURE as REVIEWS
from tiebreak.server.traces.feature import FEATURE as TRACES
from tiebreak.server.webhooks.feature import FEATURE as WEBHOOKS

FEATURES = (
    Feature(routers=[info.router, dependents.router]),
    ACCESS,
    MODELS,
    FEEDBACK,
    TRACES,
    DATASETS,
    PROMPTS,
    EXPERIMENTS,
    POLICIES,
    EVIDENCE,
    REVIEWS,
    COMPARISONS,
    RELEASES,
    PLAYGROUND,
    WEBHOOKS,
    EVALUATORS,
    MONITORING,
    PRIVACY,
    RESTRICTED,
    Feature(routers=[unsupported.router]),  # last, so that a real route always wins
)
_PAGES = [feature.pages for feature in FEATURES if feature.pages]
ROUTES = Routes(
    [router for feature in FEATURES for router in feature.routers]
    # A later feature may take a page's path over, as the home page does.
    + [router for pages in reversed(_PAGES) for router in pages.routers]
)


def open_server(settings: Settings) -> Server:
    """Open the store, migrating it if need be."""
    db = Database(settings.database_url)
    for feature in FEATURES:
        for event, listener in feature.listeners.items():
            db.listeners.setdefault(event, []).append(listener)
        for provider in feature.hooks:
            db.provide(provider)
    try:
        migrate.upgrade(db)
    except sa.exc.DBAPIError as error:
        raise TiebreakError(f"Cannot open the database {db.url}: {str(error.orig).strip()}") from error
    return Server(settings, db, Signer(db))


def create_app(server: Server) -> FastAPI:
    @asynccontextmanager
    async def background_work(_: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        worker = Worker(server, {kind: handler for feature in FEATURES for kind, handler in feature.jobs.items()})
        threads = [threading.Thread(target=worker.run, args=[stop], daemon=True)]
        if server.db.is_shared:
            threads.append(threading.Thread(target=changes.follow_replicas, args=[server.db, stop], daemon=True))
        for thread in threads:
            thread.start()
        yield
        stop.set()
        worker.wake()
        for thread in threads:
            thread.join(timeout=5)

    app = FastAPI(
        lifespan=background_work,
        openapi_url=None,  # served by info.py, behind a key
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        # An OTLP exporter in the environment may point at this very server.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.server, app.state.routes = server, ROUTES
    app.add_middleware(CanonicalPaths)
    error_replies.install(app)
    serving.install(app, _PAGES)
    app.router.default = ROUTES
    # The last to be added sees a request first.
    app.add_middleware(HostCheck, settings=server.settings)
    app.add_middleware(PathPrefix, public_url=server.settings.public_url)
    app.add_middleware(Admission, rate_limit=server.settings.rate_limit)
    app.add_middleware(Observed, server=server)
    return app
