"""One request by someone who is logged in, and the ways of answering it."""

import hmac
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from dopline.web.console.gate import cookie_name, local_path
from ivr.service.main import Service
from ivr.store import Login, Role, Store

_LONGEST_NOTICE = 300

Field = Annotated[str, Form()]


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # Behind a proxy that ends TLS, only the browser's word says that it was used.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=secure)


@dataclass(frozen=True)
class Visit:
    request: Request
    service: Service
    login: Login
    store: Store  # whose audit trail names the user

    @classmethod
    def of(cls, request: Request) -> "Visit":
        service, login = request.app.state.service, request.state.login
        return cls(request, service, login, service.store.acting_as(login.user.credential))

    @property
    def is_admin(self) -> bool:
        return self.login.user.role is Role.ADMINISTRATOR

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


def download(name: str, kind: str, data: bytes) -> Response:
    return Response(data, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


async def _anyone(request: Request) -> Visit:
    visit = Visit.of(request)
    if request.method == "POST":
        sent = str((await request.form()).get("csrf_token", ""))
        if not hmac.compare_digest(sent.encode(errors="replace"), visit.login.csrf_token.encode()):
            raise HTTPException(403, "This form is from an earlier login. Reload its page and try again.")
    return visit


Viewer = Annotated[Visit, Depends(_anyone)]


async def _administrator(visit: Viewer) -> Visit:
    if not visit.is_admin:
        raise HTTPException(403, "Only an administrator may do this.")
    return visit


Admin = Annotated[Visit, Depends(_administrator)]
