"""Accounts. A name may hold any character, so it travels in a query or a form and never in a path."""

from datetime import timedelta
from typing import Annotated

from fastapi import Form, Response
from fastapi.responses import RedirectResponse

from dopline.web.console.formats import counted, link
from dopline.web.console.routing import new_router
from dopline.web.console.sheets import accounts_csv
from dopline.web.console.visit import Admin, Field, Viewer, download
from ivr.admin.export import describe_account, export_account
from ivr.store import NotFound, Standing
from ivr.store.codes import LONGEST_LIFETIME
from verifier.errors import InputError

router = new_router()
_HOUR = timedelta(hours=1)
_MOST_CONCERNS = 10


@router.get("/accounts")
def accounts_page(visit: Viewer, name: str = "", standing: Standing | None = None, after: str = "") -> Response:
    if name := name.strip():
        try:
            return RedirectResponse(link("/account", name=visit.store.accounts.get(name).name), 303)
        except NotFound:
            return visit.done(f"There is no account “{name}”. Only a whole name finds one.", "/accounts", kind="bad")
    return visit.page(
        "accounts.html",
        page=visit.store.browse.accounts(standing, after),
        overview=visit.store.browse.overview(),
        outlook=visit.store.expiry.outlook(),
        concerns=visit.service.tuner.concerns(),
        is_studied=visit.service.tuner.latest() is not None,
        most_concerns=_MOST_CONCERNS,
        standing=standing,
        after=after,
    )


@router.post("/accounts/export")
def export_list(visit: Viewer) -> Response:
    return download("accounts.csv", "text/csv", accounts_csv(visit.store))


@router.get("/account")
def account_page(visit: Viewer, name: str) -> Response:
    return visit.page(
        "account.html",
        account=describe_account(visit.store, name),
        concerns=[concern for concern in visit.service.tuner.concerns() if concern.account == name],
        policies=visit.store.policies.all(visit.service.config.call.operating_point),
    )


@router.post("/account/code")
def issue_code(visit: Admin, name: Field, hours: Annotated[int, Form(ge=1, le=LONGEST_LIFETIME // _HOUR)]) -> Response:
    code = visit.store.codes.issue(name.strip(), hours * _HOUR)
    text = f"This code enrols the account once, within {counted(hours, 'hour')}. It is not shown again."
    return visit.done(text, link("/account", name=name.strip()), code.digits)


@router.post("/account/unlock")
def unlock(visit: Admin, name: Field) -> Response:
    visit.store.attempts.unlock(name)
    return visit.done("Unlocked, and its failures are cleared.")


@router.post("/account/keep")
def keep(visit: Admin, name: Field) -> Response:
    visit.store.expiry.keep(name)
    return visit.done("The account is kept, as if it had been used now.")


@router.post("/account/revert")
def revert(visit: Admin, name: Field) -> Response:
    visit.store.voices.revert(name)
    return visit.done("The voiceprint is back to its enrolment.")


@router.post("/account/policy")
def assign_policy(visit: Admin, name: Field, policy: Field = "") -> Response:
    visit.store.policies.assign(name, policy or None)
    return visit.done(f"Its calls now follow the policy “{policy}”." if policy else "It has no policy of its own now.")


@router.post("/account/export")
def export(visit: Admin, name: Field) -> Response:
    data = export_account(visit.store, name)
    return download(f"account-{visit.store.accounts.get(name).id}.zip", "application/zip", data)


@router.post("/account/erase")
def erase(visit: Admin, name: Field, confirmation: Field = "") -> Response:
    if confirmation.strip() != name:
        raise InputError("nothing was erased: type the account's name exactly")
    visit.store.accounts.erase(name)
    return visit.done("The account, its voice and its calls are erased.", "/accounts")
