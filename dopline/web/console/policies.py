"""Named policies, and their history."""

from typing import Annotated

from fastapi import Form, Response

from dopline.web.console.routing import new_router
from dopline.web.console.visit import Admin, Field, Viewer
from ivr.store import DEFAULT_POLICY, Policy
from verifier.decision import OperatingPoint

router = new_router()
Count = Annotated[int, Form()]


def point_of(percent: float, min_digits: int, max_digits: int) -> OperatingPoint:
    """Operators give the false-accept rate in per cent."""
    return OperatingPoint(round(percent / 100, 12), min_digits, max_digits)


@router.get("/policies")
def policies_page(visit: Viewer) -> Response:
    policies = visit.store.policies
    listed = policies.all(visit.service.config.call.operating_point)
    return visit.page("policies.html", policies=listed, history=policies.history())


@router.post("/policies/apply")
def apply(
    visit: Admin,
    name: Field,
    percent: Annotated[float, Form()],
    min_digits: Count,
    max_digits: Count,
    shadow: Annotated[bool, Form()] = False,
) -> Response:
    visit.store.policies.apply(Policy(name.strip(), point_of(percent, min_digits, max_digits), shadow))
    return visit.done(f"Applied the policy “{name.strip()}”. It takes effect from the next call.")


@router.post("/policies/remove")
def remove(visit: Admin, name: Field) -> Response:
    visit.store.policies.remove(name)
    return visit.done(f"Removed the policy “{name}”.", "/policies")


@router.post("/policies/undo")
def undo(visit: Admin, change: Count) -> Response:
    undone = visit.store.policies.undo(change)
    is_gone = undone.after is None and undone.name != DEFAULT_POLICY
    return visit.done(f"Undid the last change to “{undone.name}”.", "/policies" if is_gone else "")
