"""Turns every expected failure into `{"detail": "one sentence"}` with the right status."""

import logging

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from tiebreak.errors import TiebreakError
from tiebreak.server.core.errors import ApiError, Busy, Invalid
from tiebreak.server.core.http import JsonReply
from tiebreak.server.core.validation import invalid_fields

log = logging.getLogger(__name__)


def _reply(error: ApiError) -> Response:
    return JsonReply({"detail": str(error)}, error.status, error.headers)


def install(app: FastAPI) -> None:
    @app.exception_handler(TiebreakError)
    async def refused(request: Request, error: TiebreakError) -> Response:
        return _reply(error if isinstance(error, ApiError) else Invalid(str(error)))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        return _reply(invalid_fields(error.errors()))

    @app.exception_handler(sa.exc.OperationalError)
    @app.exception_handler(sa.exc.TimeoutError)
    async def unavailable(request: Request, error: sa.exc.SQLAlchemyError) -> Response:
        log.warning("The database failed %s %s: %s", request.method, request.url.path, error)
        return _reply(Busy("The database is not available. Nothing was written; try again."))
