"""Accounts and their codes. A name may hold "/", so it always comes last in a path."""

from datetime import datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from dopline.web.api.gate import AdministratorsStore, ViewersStore
from dopline.web.api.models import After, Input, Limit
from ivr.admin.export import export_account
from ivr.store import Account, Standing
from ivr.store.codes import DEFAULT_LIFETIME, LONGEST_LIFETIME

router = APIRouter(tags=["accounts"])
_HOUR = timedelta(hours=1)
_ZIP = "application/zip"


class AccountPage(BaseModel):
    items: list[Account]
    next: str | None


class AccountChange(Input):
    policy: str | None = Field(None, description="Its own policy, or null for none. If left out, it is unchanged.")
    locked: Literal[False] | None = Field(None, description="False lifts its lock, and clears its failures.")
    expiring: Literal[False] | None = Field(None, description="False cancels its expiry, as a verified call would.")


class CodeRequest(Input):
    account: str
    hours: float = Field(DEFAULT_LIFETIME / _HOUR, gt=0, le=LONGEST_LIFETIME / _HOUR)


class Code(BaseModel):
    account: str
    code: str
    expires_at: datetime


@router.get("/accounts")
def list_accounts(
    store: ViewersStore, standing: Standing | None = None, after: After = "", limit: Limit = 50
) -> AccountPage:
    """The last used first."""
    return AccountPage(**vars(store.browse.accounts(standing, after, limit)))


@router.get("/accounts/{account:path}")
def get_account(account: str, store: ViewersStore) -> Account:
    return store.accounts.get(account)


@router.patch("/accounts/{account:path}")
def change_account(account: str, change: AccountChange, store: AdministratorsStore) -> Account:
    if "policy" in change.model_fields_set:
        store.policies.assign(account, change.policy)
    if change.locked is False:
        store.attempts.unlock(account)
    if change.expiring is False:
        store.expiry.keep(account)
    return store.accounts.get(account)


@router.delete("/accounts/{account:path}", status_code=204)
def erase_account(account: str, store: AdministratorsStore) -> None:
    """Destroys its key, its voice and its calls, for good."""
    store.accounts.erase(account)


@router.get("/exports/{account:path}", response_class=Response, responses={200: {"content": {_ZIP: {}}}})
def get_export(account: str, store: AdministratorsStore) -> Response:
    """All that is kept about the account, not encrypted."""
    return Response(export_account(store, account), media_type=_ZIP)


@router.post("/codes", status_code=201)
def issue_code(asked: CodeRequest, store: AdministratorsStore) -> Code:
    """A one-time enrolment code, in place of any earlier one. Creates the account if it is new."""
    code = store.codes.issue(asked.account, asked.hours * _HOUR)
    return Code(account=asked.account, code=code.digits, expires_at=code.expires_at)
