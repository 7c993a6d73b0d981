"""The tuning page. Its script draws the charts, and asks for new figures as the operating point moves."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from fastapi import HTTPException, Response, UploadFile
from fastapi.responses import RedirectResponse

from dopline.web.console.gate import LARGEST_UPLOAD, UPLOAD
from dopline.web.console.policies import point_of
from dopline.web.console.routing import new_router
from dopline.web.console.visit import Admin, Viewer, Visit
from ivr.admin.tuning import Study, load_scores
from ivr.store import DEFAULT_POLICY
from verifier.decision import OperatingPoint
from verifier.errors import InputError

router = new_router()
Source = Literal["calls", "file"]
_MOST_CHANGES = 20
_ROUND_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
# The false-accept rates that the operating point can be dragged to.
_RATES = [*(round(step * 10.0**power, 12) for power in range(-5, -1) for step in _ROUND_STEPS), 0.1]


@router.get("/")
async def home() -> Response:
    return RedirectResponse("/tuning", 303)


@router.get("/tuning")
def tuning_page(visit: Viewer, policy: str = DEFAULT_POLICY, source: Source = "calls") -> Response:
    store, tuner, configured = visit.store, visit.service.tuner, visit.service.config.call.operating_point
    chosen, loaded_at = store.policies.get(policy, configured), store.score_file.loaded_at()
    study = tuner.latest(source) if source == "calls" or loaded_at else None
    if study and source == "file" and loaded_at and study.made_at < loaded_at:
        study = None  # it is of the file before
    return visit.page(
        "tuning.html",
        policy=chosen,
        policies=store.policies.all(configured),
        last_change=next((change for change in store.policies.history() if change.name == policy), None),
        source=source,
        loaded_at=loaded_at,
        largest_upload=LARGEST_UPLOAD >> 20,
        updating=tuner.updating,
        problem=tuner.problem,
        study=study,
        picture=study and vars(study.picture),
        view=study and _view(visit, study, chosen.point),
    )


@router.get("/tuning/view")
def view(visit: Viewer, source: Source, percent: float, min_digits: int, max_digits: int) -> dict[str, Any]:
    point = point_of(percent, min_digits, max_digits)
    if (study := visit.service.tuner.latest(source)) is None:
        raise HTTPException(503, "The calls are being scored again. Try again in a moment.")
    return _view(visit, study, point)


@router.post(UPLOAD)
def load_file(visit: Admin, file: UploadFile) -> Response:
    with TemporaryDirectory(prefix="dopline-") as folder:
        path = Path(folder, "scores.csv")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        try:
            trials = load_scores(visit.store, path)
        except InputError as error:
            raise type(error)(str(error).replace(str(path), f"“{file.filename}”")) from error
    return visit.done(f"Loaded {trials:,} trials.", "/tuning?source=file")


@router.post("/tuning/clear")
def clear_file(visit: Admin) -> Response:
    visit.store.score_file.clear()
    return visit.done("Removed the scores file.", "/tuning?source=file")


def _view(visit: Visit, study: Study, point: OperatingPoint) -> dict[str, Any]:
    """What changes with the operating point: parts of the page, and marks on the charts."""
    estimate = study.estimate(point)
    changes = study.changes(point, _MOST_CHANGES)
    parts = ("figures", "notes", "changes")
    return {
        "parts": {part: visit.part(f"tuning_{part}.html", estimate=estimate, changes=changes) for part in parts},
        "marks": {
            "threshold": estimate.threshold,
            "falseAccepts": estimate.false_accepts and vars(estimate.false_accepts),
            "falseRejects": estimate.false_rejects and vars(estimate.false_rejects),
            "steps": [
                {"percent": round(100 * rate, 9), "threshold": study.threshold(replace(point, false_accept_rate=rate))}
                for rate in _RATES
            ],
        },
    }
