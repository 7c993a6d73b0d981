"""Logging in and out, who may use the console and the API, and the trail of what they did."""

import base64
import hashlib
import math
from datetime import timedelta
from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from dopline.web.console.formats import STATIC
from dopline.web.console.middleware import CONTENT_POLICY, LOGIN, cookie_name, local_path
from dopline.web.console.pages import Admin, Field, Viewer, new_router, set_cookie
from ivr.store import LoginRefused, Role
from ivr.store.access import new_password
from verifier.errors import InputError

router = new_router()
# The page carries its own style, since nothing else is served without a login.
_STYLE = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "controls.css"))
_OWN_STYLE_ONLY = CONTENT_POLICY.format(
    f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
)
RoleField = Annotated[Role, Form()]


@router.get(LOGIN)
def login_page(request: Request, next: str = "/") -> Response:
    return RedirectResponse(local_path(next), 303) if request.state.login else _form(request, next)


@router.post(LOGIN)
def log_in(request: Request, name: Field = "", password: Field = "", next: Field = "/") -> Response:
    try:
        secret = request.app.state.service.store.logins.open(name.strip(), password, _address(request))
    except LoginRefused as refusal:
        response = _form(request, next, name, str(refusal), 429 if refusal.wait else 401)
        if refusal.wait:
            response.headers["Retry-After"] = str(math.ceil(refusal.wait))
        return response
    response = RedirectResponse(local_path(next), 303)
    set_cookie(request, response, cookie_name(request), secret)
    return response


@router.post("/logout")
def log_out(context: Viewer) -> Response:
    cookie = cookie_name(context.request)
    context.store.logins.close(context.request.cookies[cookie])
    response = RedirectResponse(LOGIN, 303)
    response.delete_cookie(cookie)
    return response


def _form(request: Request, next: str, name: str = "", refusal: str = "", status: int = 200) -> Response:
    state = request.app.state
    values = {"next": next, "name": name, "refusal": refusal, "first_start": not state.service.store.users.exist()}
    page = state.templates.get_template("login.html").render(values, style=_STYLE)
    return HTMLResponse(page, status, {"Content-Security-Policy": _OWN_STYLE_ONLY})


@router.get("/audit")
def audit_page(context: Viewer, after: str = "") -> Response:
    return context.page("audit.html", page=context.store.browse.audit(after), after=after)


@router.get("/access")
def access_page(context: Admin) -> Response:
    return context.page("access.html", users=context.store.users.all(), tokens=context.store.tokens.all())


@router.post("/users/add")
def add_user(context: Admin, name: Field, role: RoleField) -> Response:
    context.store.users.add(name.strip(), role, password := new_password())
    return context.done(f"Added {name.strip()}, with this password. It is not shown again.", "/access", password)


@router.post("/users/role")
def set_role(context: Admin, name: Field, role: RoleField) -> Response:
    context.store.users.set_role(name, role)
    return context.done(
        f"The role of {name} is now {role}.", "/tuning" if name == context.login.user.name else "/access"
    )


@router.post("/users/reset")
def reset_password(context: Admin, name: Field) -> Response:
    if name == context.login.user.name:
        raise InputError("change your own password on its page")
    context.store.users.set_password(name, password := new_password())
    return context.done(f"{name} is logged out, and has this password. It is not shown again.", "/access", password)


@router.post("/users/remove")
def remove_user(context: Admin, name: Field) -> Response:
    context.store.users.remove(name)
    return context.done(f"Removed {name}.", "/access")


@router.post("/tokens/issue")
def issue_token(
    context: Admin, name: Field, role: RoleField, days: Annotated[int | None, Form(ge=1, le=3650)] = None
) -> Response:
    secret = context.store.tokens.issue(name.strip(), role, timedelta(days=days) if days else None)
    return context.done(f"This is the token “{name.strip()}”. It is not shown again.", "/access", secret)


@router.post("/tokens/revoke")
def revoke_token(context: Admin, name: Field) -> Response:
    context.store.tokens.revoke(name)
    return context.done(f"Revoked the token “{name}”.", "/access")


@router.get("/password")
async def password_page(context: Viewer) -> Response:
    return context.page("password.html")


@router.post("/password")
def change_password(context: Viewer, old: Field, new: Field, again: Field) -> Response:
    if new != again:
        raise InputError("the two copies of the new password differ")
    request = context.request
    name = context.login.user.name
    context.store.logins.close(context.store.logins.open(name, old, _address(request)))
    context.store.users.set_password(name, new)
    response = context.done("Your password is changed, and your other logins are ended.", "/password")
    set_cookie(request, response, cookie_name(request), context.store.logins.open(name, new, _address(request)))
    return response


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
