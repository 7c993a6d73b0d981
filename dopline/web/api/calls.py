from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from dopline.web.api.gate import AdministratorsStore, AnyStore, Server, ViewersStore
from dopline.web.api.models import After, Call, CallWithTurns, Input, Limit
from ivr.results import Purpose, Reason, Result
from ivr.store import CallFilter

router = APIRouter(tags=["calls"])
Label = Literal["genuine", "fraud"]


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


@router.get("/calls")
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


@router.get("/live-calls")
async def list_live_calls(_: ViewersStore, service: Server) -> list[LiveCall]:
    """Those in progress on this server."""
    return [LiveCall(**vars(request)) for request in service.pool.live_calls]


@router.get("/calls/{call_id}")
def get_call(call_id: str, store: AnyStore) -> CallWithTurns:
    """By the dialplan's DOPLINE_CALL_ID, or a challenge's `call_id`. Not found until the call has its result."""
    return CallWithTurns.of(store.calls.get(call_id))


@router.put("/calls/{call_id}/label")
def mark_call(call_id: str, mark: Mark, store: AdministratorsStore) -> Marked:
    return Marked(watched=store.watchlist.mark(call_id, mark.label))
