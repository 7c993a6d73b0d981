"""Named operating points. Each attempt reads its own from here, so a change reaches every server at once."""

import json
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from ivr.policy import DEFAULT_POLICY, POLICY_NAME, Policy
from ivr.store.connection import run
from ivr.store.database import Database, as_datetime
from ivr.store.errors import Conflict, NotFound
from ivr.store.schema import accounts, policies, policy_changes
from verifier.decision import OperatingPoint

MOST_POLICIES = 100
_OWN = select(accounts.c.policy).where(accounts.c.name_digest == bindparam("digest")).scalar_subquery()
_FOR_ATTEMPT = select(policies, (policies.c.name == _OWN).label("is_own")).where(
    (policies.c.name == DEFAULT_POLICY) | (policies.c.name == bindparam("asked")) | (policies.c.name == _OWN)
)


@dataclass(frozen=True)
class PolicyChange:
    id: int
    at: datetime
    actor: str
    name: str
    before: Policy | None  # None if there was none; the default was then the configuration's
    after: Policy | None
    can_undo: bool = True

    def describe(self) -> dict[str, Any]:
        return {name: value.describe() if isinstance(value, Policy) else value for name, value in vars(self).items()}


class Policies:
    """`configured` is the operating point in the configuration, which is the default until one is applied."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, configured: OperatingPoint) -> list[Policy]:
        with self._database.reading() as connection:
            stored = {name: _read(name, terms) for name, terms in sorted(connection.execute(select(policies)))}
        return list({DEFAULT_POLICY: Policy(DEFAULT_POLICY, configured), **stored}.values())

    def get(self, name: str, configured: OperatingPoint) -> Policy:
        for policy in self.all(configured):
            if policy.name == name:
                return policy
        raise _missing(name)

    def for_attempt(self, account: str, asked: str, configured: OperatingPoint) -> Policy:
        """An account's own replaces the default, but never weakens a policy that the call asked for."""
        asked = asked or DEFAULT_POLICY
        if not POLICY_NAME.fullmatch(asked):
            raise _missing(asked)
        with self._database.reading() as connection:
            rows = run(connection, _FOR_ATTEMPT, digest=self._database.name_digest(connection, account), asked=asked)
        found = {DEFAULT_POLICY: Policy(DEFAULT_POLICY, configured)}
        found |= {row["name"]: _read(row["name"], row["terms"]) for row in rows}
        if asked not in found:
            raise _missing(asked)
        own = [found[row["name"]] for row in rows if row["is_own"]]
        candidates = own if own and asked == DEFAULT_POLICY else [found[asked], *own]
        strictest = min(candidates, key=lambda policy: policy.point.false_accept_rate)
        return replace(strictest, shadow=any(policy.shadow for policy in found.values()))

    def apply(self, policy: Policy) -> PolicyChange:
        with self._database.writing_alone() as connection:
            return self._change(connection, policy.name, policy, "policy-applied")

    def remove(self, name: str) -> PolicyChange:
        with self._database.writing_alone() as connection:
            if _stored(connection, name) is None:
                raise (
                    Conflict("the default is the configuration's already") if name == DEFAULT_POLICY else _missing(name)
                )
            return self._change(connection, name, None, "policy-removed")

    def undo(self, change_id: int) -> PolicyChange:
        """Only a policy's newest change, so that nobody undoes one that they have not seen."""
        with self._database.writing_alone() as connection:
            newest = {change.id: change for change in _changes(connection, only_newest=True)}
            if (change := newest.get(change_id)) is None:
                raise Conflict(f"change {change_id} is not the newest of any policy, so it cannot be undone")
            return self._change(connection, change.name, change.before, "policy-undone")

    def history(self, limit: int = 50) -> list[PolicyChange]:
        """Newest first."""
        with self._database.reading() as connection:
            return _changes(connection, limit)

    def assign(self, account: str, name: str | None) -> None:
        """With None, the account follows the default again."""
        name = None if name == DEFAULT_POLICY else name
        with self._database.writing_alone() as connection:
            owner = self._database.require(connection, account, lock=True)
            if name is not None and _stored(connection, name) is None:
                raise _missing(name)
            connection.execute(update(accounts).where(accounts.c.id == owner.id).values(policy=name))
            detail = f"{owner.row['policy'] or DEFAULT_POLICY} -> {name or DEFAULT_POLICY}"
            self._database.audit(connection, "policy-assigned", owner.id, detail=detail)

    def _change(self, connection: Connection, name: str, after: Policy | None, action: str) -> PolicyChange:
        database = self._database
        before = _stored(connection, name)
        connection.execute(delete(policies).where(policies.c.name == name))
        if after is not None:
            if connection.execute(select(func.count()).select_from(policies)).scalar_one() >= MOST_POLICIES:
                raise Conflict(f"there are {MOST_POLICIES} policies, which is the limit; remove one")
            connection.execute(insert(policies).values(name=name, terms=_written(after)))
        elif count := connection.scalar(select(func.count()).where(accounts.c.policy == name)):
            raise Conflict(f"policy {name!r} is the own policy of {count} account(s); give them another first")
        number = (connection.scalar(select(func.max(policy_changes.c.id))) or 0) + 1
        now = database.now()
        terms = {"old_terms": _written(before), "new_terms": _written(after)}
        connection.execute(insert(policy_changes).values(id=number, at=now, actor=database.actor, name=name, **terms))
        database.audit(connection, action, None, detail=f"{name}: {before or 'none'} -> {after or 'none'}")
        return PolicyChange(number, as_datetime(now), database.actor, name, before, after)


def _changes(connection: Connection, limit: int | None = None, only_newest: bool = False) -> list[PolicyChange]:
    is_newest = policy_changes.c.id.in_(select(func.max(policy_changes.c.id)).group_by(policy_changes.c.name))
    query = select(policy_changes, is_newest).order_by(policy_changes.c.id.desc()).limit(limit)
    rows = connection.execute(query.where(is_newest) if only_newest else query)
    return [
        PolicyChange(number, as_datetime(at), actor, name, old and _read(name, old), new and _read(name, new), newest)
        for number, at, actor, name, old, new, newest in rows
    ]


def _stored(connection: Connection, name: str) -> Policy | None:
    terms = POLICY_NAME.fullmatch(name) and connection.scalar(select(policies.c.terms).where(policies.c.name == name))
    return _read(name, terms) if terms else None


def _written(policy: Policy | None) -> str | None:
    return None if policy is None else json.dumps({**asdict(policy.point), "shadow": policy.shadow})


def _read(name: str, written: str) -> Policy:
    terms = json.loads(written)
    shadow = terms.pop("shadow")
    return Policy(name, OperatingPoint(**terms), shadow)


def _missing(name: str) -> NotFound:
    return NotFound(f"there is no policy {name[:64]!r}")
