"""Accounts, the enrolments that wait for an operator, and the watchlist.

A name may hold any character, so it travels in a query or a form and never in a path.
"""

from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Annotated

from fastapi import Form, Response
from fastapi.responses import RedirectResponse

from dopline.web.console.formats import counted, link
from dopline.web.console.pages import Admin, Field, Viewer, download, new_router
from ivr.admin.export import describe_account, export_account, held_audio
from ivr.store import NotFound, Standing
from ivr.store.browse import every_item
from ivr.store.codes import LONGEST_LIFETIME
from verifier.errors import InputError

router = new_router()
_HOUR = timedelta(hours=1)
_MOST_CONCERNS = 10
_MOST_EXPORTED = 100_000
_MOST_HELD = 100


@router.get("/accounts")
def accounts_page(context: Viewer, name: str = "", standing: Standing | None = None, after: str = "") -> Response:
    if name := name.strip():
        try:
            return RedirectResponse(link("/account", name=context.store.accounts.get(name).name), 303)
        except NotFound:
            return context.done(f"There is no account “{name}”. Only a whole name finds one.", "/accounts", kind="bad")
    return context.page(
        "accounts.html",
        page=context.store.browse.accounts(standing, after),
        overview=context.store.browse.overview(),
        outlook=context.store.expiry.outlook(),
        concerns=context.service.tuner.concerns(),
        is_studied=context.service.tuner.latest() is not None,
        most_concerns=_MOST_CONCERNS,
        standing=standing,
        after=after,
    )


@router.post("/accounts/export")
def export_list(context: Viewer) -> Response:
    accounts = islice(every_item(partial(context.store.browse.accounts, None)), _MOST_EXPORTED)
    columns = ("name", "standing", "failures", "locked_until", "enrolled_at", "verified_at", "policy")
    return context.download_list("accounts", columns, map(vars, accounts))


@router.get("/account")
def account_page(context: Viewer, name: str) -> Response:
    return context.page(
        "account.html",
        account=describe_account(context.store, name),
        concerns=[concern for concern in context.service.tuner.concerns() if concern.account == name],
        policies=context.policies,
    )


@router.post("/account/code")
def issue_code(
    context: Admin, name: Field, hours: Annotated[int, Form(ge=1, le=LONGEST_LIFETIME // _HOUR)]
) -> Response:
    code = context.store.codes.issue(name.strip(), hours * _HOUR)
    text = f"This code enrols the account once, within {counted(hours, 'hour')}. It is not shown again."
    return context.done(text, link("/account", name=name.strip()), code.digits)


@router.post("/account/unlock")
def unlock(context: Admin, name: Field) -> Response:
    context.store.attempts.unlock(name)
    return context.done("Unlocked, and its failures are cleared.")


@router.post("/account/keep")
def keep(context: Admin, name: Field) -> Response:
    context.store.expiry.keep(name)
    return context.done("The account is kept, as if it had been used now.")


@router.post("/account/revert")
def revert(context: Admin, name: Field) -> Response:
    context.store.voices.revert(name)
    return context.done("The voiceprint is back to its enrolment.")


@router.post("/account/policy")
def assign_policy(context: Admin, name: Field, policy: Field = "") -> Response:
    context.store.policies.assign(name, policy or None)
    return context.done(
        f"Its calls now follow the policy “{policy}”." if policy else "It has no policy of its own now."
    )


@router.post("/account/export")
def export(context: Admin, name: Field) -> Response:
    data = export_account(context.store, name)
    return download(f"account-{context.store.accounts.get(name).id}.zip", "application/zip", data)


@router.post("/account/erase")
def erase(context: Admin, name: Field, confirmation: Field = "") -> Response:
    if confirmation.strip() != name:
        raise InputError("nothing was erased: type the account's name exactly")
    context.store.accounts.erase(name)
    return context.done("The account, its voice and its calls are erased.", "/accounts")


@router.get("/review")
def review_page(context: Viewer) -> Response:
    watched = context.store.watchlist.all()
    # The first study loads the model in the background, which would take this page a second.
    model_id = context.service.verifier().model_id if watched and context.service.tuner.latest() else ""
    held = context.store.held.all()
    return context.page("review.html", held=held, most_held=_MOST_HELD, watched=watched[::-1], model_id=model_id)


@router.post("/watchlist/remove")
def stop_watching(context: Admin, id: Field) -> Response:
    context.store.watchlist.remove(id)
    return context.done("That voice is no longer watched.")


@router.post("/held/audio")
def audio(context: Admin, name: Field) -> Response:
    return download("enrolment.wav", "audio/wav", held_audio(context.store, name))


@router.post("/held/approve")
def approve(context: Admin, name: Field, id: Field) -> Response:
    with context.service.loading:
        from ivr.jobs.enrolment import approve_enrolment

    approve_enrolment(context.service.verifier(), context.store, name, id)
    return context.done(f"The account “{name}” has its new voice.")


@router.post("/held/discard")
def discard(context: Admin, name: Field, id: Field) -> Response:
    context.store.held.discard(name, id)
    return context.done(f"Discarded. The account “{name}” is as it was.")
