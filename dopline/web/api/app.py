"""Puts the API together, and gives every error one form: {"error": "its cause"}."""

import logging
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dopline.web.api import challenges, management
from dopline.web.api.middleware import STORE_IS_AWAY, TokenMiddleware, failure
from dopline.web.api.models import Failure
from ivr.recordings.errors import Refused
from ivr.results import Reason, explain
from ivr.service.main import Service
from ivr.store import Conflict, NotFound, RightsLost, StoreError
from verifier.errors import DoplineError

PREFIX = "/api/v1"
ROUTERS = (challenges.router, management.calls, management.accounts, management.policies)
_STATUSES = {RightsLost: 403, NotFound: 404, Conflict: 409}

log = logging.getLogger(__name__)


def mount_api(app: FastAPI, service: Service) -> None:
    api = FastAPI(
        title="Dopline",
        summary="Check who is speaking by their voice.",
        version=version("dopline"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            DoplineError: _foreseen,
            HTTPException: _http_error,
            RequestValidationError: _invalid,
            ClientDisconnect: _cut_off,
        },
    )
    api.state.service = service
    # One upload of each kind is worked on at a time, so that they leave the processor to live calls.
    api.state.verifying, api.state.enrolling = CapacityLimiter(1), CapacityLimiter(1)
    for router in ROUTERS:
        api.include_router(router)
    app.mount(PREFIX, TokenMiddleware(api, service.store))


async def _foreseen(request: Request, error: Any) -> Response:
    if isinstance(error, StoreError):
        log.error("a request to the API failed: %s", error)
        return failure(503, STORE_IS_AWAY)
    if isinstance(error, Refused):
        outcome = error.outcome
        status = 423 if outcome.reason is Reason.TOO_MANY_FAILURES else 403
        ending = {"call_id": outcome.call_id, "result": outcome.result, "reason": outcome.reason}
        return failure(status, explain(outcome.reason), **ending)
    return failure(next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422), str(error))


async def _http_error(request: Request, error: Any) -> Response:
    response = failure(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _invalid(request: Request, error: Any) -> Response:
    """FastAPI's own answer repeats the input, which may be a voice."""
    causes = (f"{'.'.join(map(str, each['loc'])):.200}: {each['msg']}" for each in error.errors()[:5])
    return failure(422, "; ".join(causes).encode(errors="replace").decode())


async def _cut_off(request: Request, error: Any) -> Response:
    """Nobody is left to read it, but it is no fault to log."""
    return failure(400, "the request was cut short")
