"""Calls, live and past."""

from dataclasses import asdict
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from dopline.web.console.call_picture import draw_turns
from dopline.web.console.formats import link
from dopline.web.console.routing import new_router
from dopline.web.console.sheets import calls_csv
from dopline.web.console.visit import Admin, Field, Viewer, download
from ivr.admin.export import call_audio, describe_call
from ivr.results import CallRequest, Result
from ivr.store import CallFilter, NotFound
from ivr.store.watchlist import after_marking

router = new_router()
_MOST_LIVE = 50
_CALL_ID_LENGTH = 36


async def _live(request: Request) -> list[CallRequest]:
    """On the event loop, where these lists change."""
    return [*request.app.state.softphones.live, *request.app.state.service.pool.live_calls]


async def _filter(account: str = "", result: str = "", label: str = "", flagged: bool = False) -> CallFilter:
    return CallFilter(account=account.strip(), result=result, label=label, flagged=flagged)


Live = Annotated[list[CallRequest], Depends(_live)]
Filter = Annotated[CallFilter, Depends(_filter)]


@router.get("/calls")
def calls_page(visit: Viewer, live: Live, wanted: Filter, after: str = "") -> Response:
    page = visit.store.browse.calls(wanted, after)
    if not page.items and len(wanted.account) == _CALL_ID_LENGTH and wanted.account.count("-") == 4:
        return RedirectResponse(link("/call", id=wanted.account), 303)
    return visit.page(
        "calls.html",
        overview=visit.store.browse.overview(),
        calls=[describe_call(call) for call in page.items],
        wanted=asdict(wanted),
        results=list(Result),
        after=after,
        older=page.next,
        live=live,
        most_live=_MOST_LIVE,
    )


@router.get("/calls/live")
async def live_calls(visit: Viewer, live: Live) -> Response:
    return HTMLResponse(visit.part("calls_live.html", live=live, most_live=_MOST_LIVE))


@router.post("/calls/export")
def export(visit: Viewer, wanted: Filter) -> Response:
    return download("calls.csv", "text/csv", calls_csv(visit.store, wanted))


@router.get("/call")
def call_page(visit: Viewer, live: Live, id: str) -> Response:
    try:
        call = describe_call(visit.store.calls.get(id))
    except NotFound:
        if not (ringing := [request for request in live if request.call_id == id]):
            raise
        return visit.page("call_live.html", live=ringing, most_live=_MOST_LIVE)
    has_audio = visit.is_admin and bool(visit.store.calls.audio(id))
    return visit.page("call.html", call=call, picture=draw_turns(call["turns"]), has_audio=has_audio)


@router.post("/call/mark")
def mark(visit: Admin, id: Field, label: Field) -> Response:
    watched = visit.store.watchlist.mark(id, label)
    return visit.done(f"Marked as {label}.{after_marking(label, watched)}", link("/call", id=id))


@router.post("/call/audio")
def audio(visit: Admin, id: Field) -> Response:
    return download("call.wav", "audio/wav", call_audio(visit.store, id))
