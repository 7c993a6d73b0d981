"""Logging in and out."""

import base64
import hashlib
import math

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from dopline.web.console.formats import STATIC
from dopline.web.console.gate import LOGIN, POLICY, cookie_name, local_path
from dopline.web.console.routing import new_router
from dopline.web.console.visit import Field, Viewer, set_cookie
from ivr.store import LoginRefused

router = new_router()
# The page carries its own style, since nothing else is served without a login.
_STYLE = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "controls.css"))
_OWN_STYLE_ONLY = POLICY.format(f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'")


@router.get(LOGIN)
def login_page(request: Request, next: str = "/") -> Response:
    return RedirectResponse(local_path(next), 303) if request.state.login else _form(request, next)


@router.post(LOGIN)
def log_in(request: Request, name: Field = "", password: Field = "", next: Field = "/") -> Response:
    address = request.client.host if request.client else ""
    try:
        secret = request.app.state.service.store.logins.open(name.strip(), password, address)
    except LoginRefused as refusal:
        response = _form(request, next, name, str(refusal), 429 if refusal.wait else 401)
        if refusal.wait:
            response.headers["Retry-After"] = str(math.ceil(refusal.wait))
        return response
    response = RedirectResponse(local_path(next), 303)
    set_cookie(request, response, cookie_name(request), secret)
    return response


@router.post("/logout")
def log_out(visit: Viewer) -> Response:
    cookie = cookie_name(visit.request)
    visit.store.logins.close(visit.request.cookies[cookie])
    response = RedirectResponse(LOGIN, 303)
    response.delete_cookie(cookie)
    return response


def _form(request: Request, next: str, name: str = "", refusal: str = "", status: int = 200) -> Response:
    state = request.app.state
    values = {"next": next, "name": name, "refusal": refusal, "first_start": not state.service.store.users.exist()}
    page = state.templates.get_template("login.html").render(values, style=_STYLE)
    return HTMLResponse(page, status, {"Content-Security-Policy": _OWN_STYLE_ONLY})
