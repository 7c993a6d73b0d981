"""What every page of the console shares: who is asking, the ways of answering, and the threads that do it."""

import asyncio
import hmac
import inspect
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial, wraps
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from dopline.web.console.middleware import cookie_name, local_path
from ivr.jobs.priority import give_way
from ivr.service.main import Service
from ivr.store import Login, Policy, Role, Store
from verifier.formats.tables import write_rows

Field = Annotated[str, Form()]
_LONGEST_NOTICE = 300
_THREADS = ThreadPoolExecutor(8, "console", give_way)


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # Behind a proxy that ends TLS, only the browser's word says that it was used.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=secure)


@dataclass(frozen=True)
class PageContext:
    """One request by someone who is logged in, and the ways of answering it."""

    request: Request
    service: Service
    login: Login
    store: Store  # whose audit trail names the user

    @classmethod
    def of(cls, request: Request) -> "PageContext":
        service = request.app.state.service
        login = request.state.login
        return cls(request, service, login, service.store.acting_as(login.user.credential))

    @property
    def is_admin(self) -> bool:
        return self.login.user.role is Role.ADMINISTRATOR

    @property
    def policies(self) -> list[Policy]:
        return self.store.policies.all(self.service.config.call.operating_point)

    def part(self, template: str, **values: object) -> str:
        shared = {"user": self.login.user, "csrf_token": self.login.csrf_token, "is_admin": self.is_admin}
        return str(self.request.app.state.templates.get_template(template).render(shared | values))

    def page(self, template: str, status: int = 200, **values: object) -> Response:
        cookie = cookie_name(self.request, "notice")
        notice = dict(parse_qsl(self.request.cookies.get(cookie, "")))
        response = HTMLResponse(self.part(template, notice=notice, **values), status)
        if notice:
            response.delete_cookie(cookie)
        return response

    def done(self, text: str, to: str = "", secret: str = "", kind: str = "good") -> Response:
        """Goes `to` a page, or back to the form's own, which shows `text` and any `secret` once."""
        response = RedirectResponse(to or local_path(self.request.headers.get("referer", "/")), 303)
        notice = urlencode({"text": text[:_LONGEST_NOTICE], "secret": secret, "kind": kind}, errors="replace")
        set_cookie(self.request, response, cookie_name(self.request, "notice"), notice)
        return response

    def download_list(self, name: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Response:
        """A CSV file. The export is written to the audit trail."""
        self.store.audit.note("list-exported", detail=name)
        text = io.StringIO(newline="")
        write_rows(text, columns, ([_cell(row.get(column)) for column in columns] for row in rows))
        # Without the byte order mark, Excel misreads names beyond ASCII.
        return download(f"{name}.csv", "text/csv", text.getvalue().encode("utf-8-sig"))


def _cell(value: object) -> object:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value


def download(name: str, kind: str, data: bytes) -> Response:
    return Response(data, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


async def _anyone(request: Request) -> PageContext:
    context = PageContext.of(request)
    if request.method == "POST":
        sent = str((await request.form()).get("csrf_token", ""))
        if not hmac.compare_digest(sent.encode(errors="replace"), context.login.csrf_token.encode()):
            raise HTTPException(403, "This form is from an earlier login. Reload its page and try again.")
    return context


Viewer = Annotated[PageContext, Depends(_anyone)]


async def _administrator(context: Viewer) -> PageContext:
    if not context.is_admin:
        raise HTTPException(403, "Only an administrator may do this.")
    return context


Admin = Annotated[PageContext, Depends(_administrator)]


class _LowPriorityRoute(APIRoute):
    """Makes its page on a thread that gives way to calls, for when both want the same core."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def on_a_thread(**arguments: Any) -> Any:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(endpoint, **arguments))

        super().__init__(path, endpoint if inspect.iscoroutinefunction(endpoint) else on_a_thread, **options)


def new_router() -> APIRouter:
    return APIRouter(route_class=_LowPriorityRoute)
