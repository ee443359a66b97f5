"""Turns every failure into `{"detail": "one sentence"}` with the right status, or into a page."""

import logging

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tiebreak.errors import TiebreakError
from tiebreak.server.errors import ApiError, Busy, Invalid, Unexpected
from tiebreak.server.http.metrics import route_of
from tiebreak.server.http.router import JsonReply
from tiebreak.server.validation import invalid_fields, plain_message
from tiebreak.server.web.error_pages import error_page, wants_page

log = logging.getLogger(__name__)


def _reply(request: Request, error: ApiError) -> Response:
    if wants_page(request):
        return error_page(request, error.status, str(error))
    return JsonReply({"detail": str(error)}, error.status, error.headers)


def install(app: FastAPI) -> None:
    @app.exception_handler(TiebreakError)
    async def refused(request: Request, error: TiebreakError) -> Response:
        error.args = (plain_message(error),)
        return _reply(request, error if isinstance(error, ApiError) else Invalid(str(error)))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if error.status_code == 404 and wants_page(request):
            return error_page(request, 404, "There is no page at this address.")
        return await http_exception_handler(request, error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        return _reply(request, invalid_fields(error.errors()))

    @app.exception_handler(sa.exc.OperationalError)
    @app.exception_handler(sa.exc.InternalError)  # as when PostgreSQL cannot write its log
    @app.exception_handler(sa.exc.TimeoutError)
    async def unavailable(request: Request, error: sa.exc.SQLAlchemyError) -> Response:
        log.warning("The database failed %s %s: %s", request.method, route_of(request.scope), error)
        return _reply(request, Busy("The database is not available, or its disk is full. Try again."))

    @app.exception_handler(Exception)  # Starlette raises it again afterwards, so that it is logged
    async def crashed(request: Request, error: Exception) -> Response:
        return _reply(request, Unexpected("This is a fault in Tiebreak. The server's log has the details."))
