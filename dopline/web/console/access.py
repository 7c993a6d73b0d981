"""Who may use the console and the API, and the trail of what they did."""

from datetime import timedelta
from typing import Annotated

from fastapi import Form, Response

from dopline.web.console.gate import cookie_name
from dopline.web.console.routing import new_router
from dopline.web.console.visit import Admin, Field, Viewer, set_cookie
from ivr.store import Role
from ivr.store.access import new_password
from verifier.errors import InputError

router = new_router()
RoleField = Annotated[Role, Form()]


@router.get("/audit")
def audit_page(visit: Viewer, after: str = "") -> Response:
    return visit.page("audit.html", page=visit.store.browse.audit(after), after=after)


@router.get("/access")
def access_page(visit: Admin) -> Response:
    return visit.page("access.html", users=visit.store.users.all(), tokens=visit.store.tokens.all())


@router.post("/users/add")
def add_user(visit: Admin, name: Field, role: RoleField) -> Response:
    visit.store.users.add(name.strip(), role, password := new_password())
    return visit.done(f"Added {name.strip()}, with this password. It is not shown again.", "/access", password)


@router.post("/users/role")
def set_role(visit: Admin, name: Field, role: RoleField) -> Response:
    visit.store.users.set_role(name, role)
    return visit.done(f"The role of {name} is now {role}.", "/tuning" if name == visit.login.user.name else "/access")


@router.post("/users/reset")
def reset_password(visit: Admin, name: Field) -> Response:
    if name == visit.login.user.name:
        raise InputError("change your own password on its page")
    visit.store.users.set_password(name, password := new_password())
    return visit.done(f"{name} is logged out, and has this password. It is not shown again.", "/access", password)


@router.post("/users/remove")
def remove_user(visit: Admin, name: Field) -> Response:
    visit.store.users.remove(name)
    return visit.done(f"Removed {name}.", "/access")


@router.post("/tokens/issue")
def issue_token(
    visit: Admin, name: Field, role: RoleField, days: Annotated[int | None, Form(ge=1, le=3650)] = None
) -> Response:
    secret = visit.store.tokens.issue(name.strip(), role, timedelta(days=days) if days else None)
    return visit.done(f"This is the token “{name.strip()}”. It is not shown again.", "/access", secret)


@router.post("/tokens/revoke")
def revoke_token(visit: Admin, name: Field) -> Response:
    visit.store.tokens.revoke(name)
    return visit.done(f"Revoked the token “{name}”.", "/access")


@router.get("/password")
async def password_page(visit: Viewer) -> Response:
    return visit.page("password.html")


@router.post("/password")
def change_password(visit: Viewer, old: Field, new: Field, again: Field) -> Response:
    if new != again:
        raise InputError("the two copies of the new password differ")
    request, name = visit.request, visit.login.user.name
    address = request.client.host if request.client else ""
    visit.store.logins.close(visit.store.logins.open(name, old, address))
    visit.store.users.set_password(name, new)
    response = visit.done("Your password is changed, and your other logins are ended.", "/password")
    set_cookie(request, response, cookie_name(request), visit.store.logins.open(name, new, address))
    return response
