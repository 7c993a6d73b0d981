from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from dopline.web.api.gate import AdministratorsStore, AnyStore, Server, ViewersStore
from dopline.web.api.models import Input, Limit
from ivr import store as stored
from verifier.decision import OperatingPoint

router = APIRouter(tags=["policies"])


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


@router.get("/policies")
def list_policies(store: AnyStore, service: Server) -> list[Policy]:
    return [Policy(**policy.describe()) for policy in store.policies.all(service.config.call.operating_point)]


@router.get("/policies/{name}")
def get_policy(name: str, store: AnyStore, service: Server) -> Policy:
    return Policy(**store.policies.get(name, service.config.call.operating_point).describe())


@router.put("/policies/{name}")
def apply_policy(name: str, terms: Terms, store: AdministratorsStore) -> PolicyChange:
    """It holds for every attempt that begins from now on, on every server."""
    point = OperatingPoint(terms.false_accept_rate, terms.min_digits, terms.max_digits)
    return PolicyChange(**store.policies.apply(stored.Policy(name, point, terms.shadow)).describe())


@router.delete("/policies/{name}")
def remove_policy(name: str, store: AdministratorsStore) -> PolicyChange:
    """Removing `default` goes back to the configuration file's."""
    return PolicyChange(**store.policies.remove(name).describe())


@router.get("/policy-changes")
def list_policy_changes(store: ViewersStore, limit: Limit = 50) -> list[PolicyChange]:
    """Newest first."""
    return [PolicyChange(**change.describe()) for change in store.policies.history(limit)]


@router.post("/policy-changes/{change_id}/undo")
def undo_policy_change(change_id: int, store: AdministratorsStore) -> PolicyChange:
    return PolicyChange(**store.policies.undo(change_id).describe())
