"""Puts the console's routes on an application, and shows their errors."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from dopline.web.console import access, accounts, calls, tuning
from dopline.web.console.formats import STATIC, STATIC_URL, load_templates
from dopline.web.console.middleware import LoginMiddleware
from dopline.web.console.pages import PageContext
from ivr.service.main import Service
from ivr.softphone.server import SoftphoneServer
from ivr.store import NotFound, RightsLost, StoreError
from verifier.errors import DoplineError

ROUTERS = [pages.router for pages in (access, tuning, calls, accounts)]
_STATUSES = {RightsLost: 403, NotFound: 404, StoreError: 503}


class _CachedFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "private, max-age=31536000, immutable"
        return response


def mount_console(app: FastAPI, service: Service) -> None:
    app.state.service = service
    app.state.templates = load_templates()
    app.state.softphones = SoftphoneServer(service.config.call, service.prompts)
    for router in ROUTERS:
        app.include_router(router)
    app.mount(STATIC_URL, _CachedFiles(directory=STATIC))
    app.add_middleware(LoginMiddleware, store=service.store)
    for kind in (DoplineError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _show_error)


def _show_error(request: Request, error: Exception) -> Response:
    status, text = _describe(error)
    if getattr(request.state, "login", None) is None or "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(f"{text}\n", status, getattr(error, "headers", None))
    context = PageContext.of(request)
    if request.method == "POST" and status in (400, 404) and "referer" in request.headers:
        return context.done(text, kind="bad")
    return context.page("error.html", status, heading=HTTPStatus(status).phrase.capitalize(), text=text)


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, "There is no such page." if error.status_code in (404, 405) else error.detail
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return 400, f"{str(first['loc'][-1]).replace('_', ' ').capitalize()}: {first['msg'].lower()}."
    text = str(error)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    return status, f"{text[:1].upper()}{text[1:]}."
