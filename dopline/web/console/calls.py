"""Calls, live and past, and test calls: their page, and the socket that it and `dopline phone` ring."""

import asyncio
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Annotated

from fastapi import Depends, Request, Response, WebSocket
from fastapi.responses import HTMLResponse, RedirectResponse

from dopline.web.console.formats import link
from dopline.web.console.pages import Admin, Field, Viewer, download, new_router
from ivr.admin.export import call_audio, describe_call
from ivr.results import CallRequest, Result
from ivr.softphone.messages import PATH
from ivr.store import CallFilter, NotFound
from ivr.store.browse import every_item
from ivr.store.watchlist import after_marking

router = new_router()
_MOST_LIVE = 50
_MOST_EXPORTED = 10_000
_CALL_ID_LENGTH = 36


async def _live(request: Request) -> list[CallRequest]:
    """The calls in progress, read on the event loop, where these lists change."""
    return [*request.app.state.softphones.live.values(), *request.app.state.service.pool.live_calls]


async def _filter(account: str = "", result: str = "", label: str = "", flagged: bool = False) -> CallFilter:
    return CallFilter(account=account.strip(), result=result, label=label, flagged=flagged)


Live = Annotated[list[CallRequest], Depends(_live)]
Filter = Annotated[CallFilter, Depends(_filter)]


@router.get("/calls")
def calls_page(context: Viewer, live: Live, wanted: Filter, after: str = "") -> Response:
    page = context.store.browse.calls(wanted, after)
    if not page.items and len(wanted.account) == _CALL_ID_LENGTH and wanted.account.count("-") == 4:
        return RedirectResponse(link("/call", id=wanted.account), 303)
    return context.page(
        "calls.html",
        overview=context.store.browse.overview(),
        calls=[describe_call(call) for call in page.items],
        wanted=asdict(wanted),
        results=list(Result),
        after=after,
        older=page.next,
        live=live,
        most_live=_MOST_LIVE,
    )


@router.get("/calls/live")
async def live_calls(context: Viewer, live: Live) -> Response:
    return HTMLResponse(context.part("calls_live.html", live=live, most_live=_MOST_LIVE))


@router.post("/calls/export")
def export(context: Viewer, wanted: Filter) -> Response:
    calls = islice(every_item(partial(context.store.browse.calls, wanted)), _MOST_EXPORTED)
    columns = ("ended_at", "call_id", "account", "purpose", "result", "reason", "policy", "digits", "score")
    return context.download_list("calls", (*columns, "threshold", "flag", "label"), map(describe_call, calls))


@router.get("/call")
def call_page(context: Viewer, live: Live, id: str) -> Response:
    with context.service.loading:
        from dopline.web.console.call_picture import draw_turns

    try:
        call = describe_call(context.store.calls.get(id))
    except NotFound:
        if not (ringing := [request for request in live if request.call_id == id]):
            raise
        return context.page("call_live.html", live=ringing, most_live=_MOST_LIVE)
    has_audio = context.is_admin and bool(context.store.calls.audio(id))
    return context.page("call.html", call=call, picture=draw_turns(call["turns"]), has_audio=has_audio)


@router.post("/call/mark")
def mark(context: Admin, id: Field, label: Field) -> Response:
    watched = context.store.watchlist.mark(id, label)
    return context.done(f"Marked as {label}.{after_marking(label, watched)}", link("/call", id=id))


@router.post("/call/audio")
def audio(context: Admin, id: Field) -> Response:
    return download("call.wav", "audio/wav", call_audio(context.store, id))


@router.get("/phone")
def phone_page(context: Admin, account: str = "") -> Response:
    return context.page("phone.html", policies=context.policies, account=account, line=PATH)


@router.websocket(PATH)
async def test_call(socket: WebSocket) -> None:
    """Test calls stay in the HTTP process, so they take nothing from the workers that carry real ones."""
    service = socket.app.state.service
    jobs = await asyncio.to_thread(service.jobs)
    await socket.app.state.softphones.answer(socket, service.store.acting_as(socket.state.credential), jobs.start)
