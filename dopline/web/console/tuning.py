"""Policies, and the tuning page, whose script draws charts and asks for new figures as the operating point moves."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import Form, HTTPException, Response, UploadFile
from fastapi.responses import RedirectResponse

from dopline.web.console.middleware import LARGEST_UPLOAD, UPLOAD
from dopline.web.console.pages import Admin, Field, PageContext, Viewer, new_router
from ivr.store import DEFAULT_POLICY, Policy
from verifier.decision import OperatingPoint
from verifier.errors import InputError

if TYPE_CHECKING:
    from ivr.admin.tuning.study import Study

router = new_router()
Count = Annotated[int, Form()]
Source = Literal["calls", "file"]
_MOST_CHANGES = 20
_ROUND_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
# The false-accept rates that the operating point can be dragged to.
_RATES = [*(round(step * 10.0**power, 12) for power in range(-5, -1) for step in _ROUND_STEPS), 0.1]


def _operating_point(percent: float, min_digits: int, max_digits: int) -> OperatingPoint:
    """The operating point of a form. Operators give the false-accept rate in per cent."""
    return OperatingPoint(round(percent / 100, 12), min_digits, max_digits)


@router.get("/policies")
def policies_page(context: Viewer) -> Response:
    return context.page("policies.html", policies=context.policies, history=context.store.policies.history())


@router.post("/policies/apply")
def apply(
    context: Admin,
    name: Field,
    percent: Annotated[float, Form()],
    min_digits: Count,
    max_digits: Count,
    shadow: Annotated[bool, Form()] = False,
) -> Response:
    context.store.policies.apply(Policy(name.strip(), _operating_point(percent, min_digits, max_digits), shadow))
    return context.done(f"Applied the policy “{name.strip()}”. It takes effect from the next call.")


@router.post("/policies/remove")
def remove(context: Admin, name: Field) -> Response:
    context.store.policies.remove(name)
    return context.done(f"Removed the policy “{name}”.", "/policies")


@router.post("/policies/undo")
def undo(context: Admin, change: Count) -> Response:
    undone = context.store.policies.undo(change)
    is_gone = undone.after is None and undone.name != DEFAULT_POLICY
    return context.done(f"Undid the last change to “{undone.name}”.", "/policies" if is_gone else "")


@router.get("/")
async def home() -> Response:
    return RedirectResponse("/tuning", 303)


@router.get("/tuning")
def tuning_page(context: Viewer, policy: str = DEFAULT_POLICY, source: Source = "calls") -> Response:
    store, tuner = context.store, context.service.tuner
    chosen = store.policies.get(policy, context.service.config.call.operating_point)
    loaded_at = store.score_file.loaded_at()
    study = tuner.latest(source) if source == "calls" or loaded_at else None
    if study and source == "file" and loaded_at and study.made_at < loaded_at:
        study = None  # it is of the file before
    return context.page(
        "tuning.html",
        policy=chosen,
        policies=context.policies,
        last_change=next((change for change in store.policies.history() if change.name == policy), None),
        source=source,
        loaded_at=loaded_at,
        largest_upload=LARGEST_UPLOAD >> 20,
        updating=tuner.updating,
        problem=tuner.problem,
        study=study,
        picture=study and vars(study.picture),
        view=study and _view(context, study, chosen.point),
    )


@router.get("/tuning/view")
def view(context: Viewer, source: Source, percent: float, min_digits: int, max_digits: int) -> dict[str, Any]:
    point = _operating_point(percent, min_digits, max_digits)
    if (study := context.service.tuner.latest(source)) is None:
        raise HTTPException(503, "The calls are being scored again. Try again in a moment.")
    return _view(context, study, point)


@router.post(UPLOAD)
def load_file(context: Admin, file: UploadFile) -> Response:
    with context.service.loading:
        from ivr.admin.tuning.study import load_scores

    with TemporaryDirectory(prefix="dopline-") as folder:
        path = Path(folder, "scores.csv")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        try:
            trials = load_scores(context.store, path)
        except InputError as error:
            raise type(error)(str(error).replace(str(path), f"“{file.filename}”")) from error
    return context.done(f"Loaded {trials:,} trials.", "/tuning?source=file")


@router.post("/tuning/clear")
def clear_file(context: Admin) -> Response:
    context.store.score_file.clear()
    return context.done("Removed the scores file.", "/tuning?source=file")


def _view(context: PageContext, study: "Study", point: OperatingPoint) -> dict[str, Any]:
    """What changes with the operating point: parts of the page, and marks on the charts."""
    estimate = study.estimate(point)
    changes = study.changes(point, _MOST_CHANGES)
    parts = ("figures", "notes", "changes")
    return {
        "parts": {part: context.part(f"tuning_{part}.html", estimate=estimate, changes=changes) for part in parts},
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
