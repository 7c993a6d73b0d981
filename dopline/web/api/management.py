"""The API's accounts, calls and policies. An account's name may hold "/", so it always comes last in a path."""

from datetime import datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from dopline.web.api.middleware import AdministratorsStore, AnyStore, CurrentService, ViewersStore
from dopline.web.api.models import After, Call, CallWithTurns, Input, Limit
from ivr import store as stored
from ivr.admin.export import export_account
from ivr.results import Purpose, Reason, Result
from ivr.store import Account, CallFilter, Standing
from ivr.store.codes import DEFAULT_LIFETIME, LONGEST_LIFETIME
from verifier.decision import OperatingPoint

accounts = APIRouter(tags=["accounts"])
calls = APIRouter(tags=["calls"])
policies = APIRouter(tags=["policies"])

Label = Literal["genuine", "fraud"]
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


@accounts.get("/accounts")
def list_accounts(
    store: ViewersStore, standing: Standing | None = None, after: After = "", limit: Limit = 50
) -> AccountPage:
    """The last used first."""
    return AccountPage(**vars(store.browse.accounts(standing, after, limit)))


@accounts.get("/accounts/{account:path}")
def get_account(account: str, store: ViewersStore) -> Account:
    return store.accounts.get(account)


@accounts.patch("/accounts/{account:path}")
def change_account(account: str, change: AccountChange, store: AdministratorsStore) -> Account:
    if "policy" in change.model_fields_set:
        store.policies.assign(account, change.policy)
    if change.locked is False:
        store.attempts.unlock(account)
    if change.expiring is False:
        store.expiry.keep(account)
    return store.accounts.get(account)


@accounts.delete("/accounts/{account:path}", status_code=204)
def erase_account(account: str, store: AdministratorsStore) -> None:
    """Destroys its key, its voice and its calls, for good."""
    store.accounts.erase(account)


@accounts.get("/exports/{account:path}", response_class=Response, responses={200: {"content": {_ZIP: {}}}})
def get_export(account: str, store: AdministratorsStore) -> Response:
    """All that is kept about the account, not encrypted."""
    return Response(export_account(store, account), media_type=_ZIP)


@accounts.post("/codes", status_code=201)
def issue_code(asked: CodeRequest, store: AdministratorsStore) -> Code:
    """A one-time enrolment code, in place of any earlier one. Creates the account if it is new."""
    code = store.codes.issue(asked.account, asked.hours * _HOUR)
    return Code(account=asked.account, code=code.digits, expires_at=code.expires_at)


class CallPage(BaseModel):
    items: list[Call]
    next: str | None


class LiveCall(BaseModel):
    call_id: str
    purpose: Purpose
    account: str = Field(description="Empty if the caller keys it in.")
    policy: str = Field(description="Empty if the dialplan named none.")


class Mark(Input):
    label: Label


class Marked(BaseModel):
    watched: bool = Field(description="Whether the call's voice is now on the watchlist.")


@calls.get("/calls")
def list_calls(
    store: ViewersStore,
    account: str = "",
    result: Result | None = None,
    reason: Reason | None = None,
    label: Label | None = None,
    flagged: bool = False,
    after: After = "",
    limit: Limit = 50,
) -> CallPage:
    """Newest first."""
    page = store.browse.calls(CallFilter(account, result or "", reason or "", label or "", flagged), after, limit)
    return CallPage(items=[Call.of(call) for call in page.items], next=page.next)


@calls.get("/live-calls")
async def list_live_calls(_: ViewersStore, service: CurrentService) -> list[LiveCall]:
    """Those in progress on this server."""
    return [LiveCall(**vars(request)) for request in service.pool.live_calls]


@calls.get("/calls/{call_id}")
def get_call(call_id: str, store: AnyStore) -> CallWithTurns:
    """By the dialplan's DOPLINE_CALL_ID, or a challenge's `call_id`. Not found until the call has its result."""
    return CallWithTurns.of(store.calls.get(call_id))


@calls.put("/calls/{call_id}/label")
def mark_call(call_id: str, mark: Mark, store: AdministratorsStore) -> Marked:
    return Marked(watched=store.watchlist.mark(call_id, mark.label))


class Terms(Input):
    """All are required, so that one left out cannot quietly end a pilot."""

    false_accept_rate: float = Field(description="From 0.00001 to 0.1.")
    min_digits: int
    max_digits: int
    shadow: bool = Field(description="Score calls, and verify nobody.")


class Policy(Terms):
    name: str


class PolicyChange(BaseModel):
    id: int
    at: datetime
    actor: str
    name: str
    before: Policy | None
    after: Policy | None
    can_undo: bool


@policies.get("/policies")
def list_policies(store: AnyStore, service: CurrentService) -> list[Policy]:
    return [Policy(**policy.describe()) for policy in store.policies.all(service.config.call.operating_point)]


@policies.get("/policies/{name}")
def get_policy(name: str, store: AnyStore, service: CurrentService) -> Policy:
    return Policy(**store.policies.get(name, service.config.call.operating_point).describe())


@policies.put("/policies/{name}")
def apply_policy(name: str, terms: Terms, store: AdministratorsStore) -> PolicyChange:
    """It holds for every attempt that begins from now on, on every server."""
    point = OperatingPoint(terms.false_accept_rate, terms.min_digits, terms.max_digits)
    return PolicyChange(**store.policies.apply(stored.Policy(name, point, terms.shadow)).describe())


@policies.delete("/policies/{name}")
def remove_policy(name: str, store: AdministratorsStore) -> PolicyChange:
    """Removing `default` goes back to the configuration file's."""
    return PolicyChange(**store.policies.remove(name).describe())


@policies.get("/policy-changes")
def list_policy_changes(store: ViewersStore, limit: Limit = 50) -> list[PolicyChange]:
    """Newest first."""
    return [PolicyChange(**change.describe()) for change in store.policies.history(limit)]


@policies.post("/policy-changes/{change_id}/undo")
def undo_policy_change(change_id: int, store: AdministratorsStore) -> PolicyChange:
    return PolicyChange(**store.policies.undo(change_id).describe())
