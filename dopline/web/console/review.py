"""The watchlist, and enrolments that wait for an operator."""

from fastapi import Response

from dopline.web.console.routing import new_router
from dopline.web.console.visit import Admin, Field, Viewer, download
from ivr.admin.export import held_audio
from ivr.jobs.enrolment import approve_enrolment

router = new_router()
_MOST_HELD = 100


@router.get("/review")
def review_page(visit: Viewer) -> Response:
    watched = visit.store.watchlist.all()
    # The first study loads the model in the background, which would take this page a second.
    model_id = visit.service.verifier().model_id if watched and visit.service.tuner.latest() else ""
    held = visit.store.held.all()
    return visit.page("review.html", held=held, most_held=_MOST_HELD, watched=watched[::-1], model_id=model_id)


@router.post("/watchlist/remove")
def stop_watching(visit: Admin, id: Field) -> Response:
    visit.store.watchlist.remove(id)
    return visit.done("That voice is no longer watched.")


@router.post("/held/audio")
def audio(visit: Admin, name: Field) -> Response:
    return download("enrolment.wav", "audio/wav", held_audio(visit.store, name))


@router.post("/held/approve")
def approve(visit: Admin, name: Field, id: Field) -> Response:
    approve_enrolment(visit.service.verifier(), visit.store, name, id)
    return visit.done(f"The account “{name}” has its new voice.")


@router.post("/held/discard")
def discard(visit: Admin, name: Field, id: Field) -> Response:
    visit.store.held.discard(name, id)
    return visit.done(f"Discarded. The account “{name}” is as it was.")
