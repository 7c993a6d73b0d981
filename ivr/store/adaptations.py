"""The newest words from an account's confident accepts. Each take has a row, so that a call rewrites no others."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from ivr.store.owner import Owner
from ivr.store.parts import read_part
from ivr.store.schema import adaptations
from ivr.store.takes import pack_takes, unpack_takes
from verifier.answer import Take

WORDS_KEPT = 30
FORMER_PART = "adaptation"  # where format 0002 kept them all, as they stay until the account next adapts
_OWN = adaptations.c.account_id == bindparam("of")
_READ = select(adaptations.c.position, adaptations.c.sealed).where(_OWN).order_by(adaptations.c.position)
_END = select(func.coalesce(func.max(adaptations.c.position + adaptations.c.words), 0)).where(_OWN)
_DROP = delete(adaptations).where(_OWN)
_DROP_OLD = _DROP.where(adaptations.c.position < bindparam("before"))
_ADD = insert(adaptations)

Rows = Sequence[dict[str, Any]]


def read_adaptations(connection: Connection, owner: Owner) -> list[Take]:
    """Oldest first."""
    rows = connection.execute(_READ, {"of": owner.id})
    opened = [owner.open(sealed, "adaptation", owner.row["enrolment_id"], str(position)) for position, sealed in rows]
    return unpack_takes(b"".join([read_part(connection, owner, FORMER_PART), *opened]))


def next_rows(connection: Connection, owner: Owner, takes: Sequence[Take]) -> Rows:
    """For `add_rows`. They include what FORMER_PART holds, which must then be dropped."""
    rows, position = [], connection.execute(_END, {"of": owner.id}).scalar_one()
    for take in [*unpack_takes(read_part(connection, owner, FORMER_PART)), *takes]:
        sealed = owner.seal(pack_takes([take]), "adaptation", owner.row["enrolment_id"], str(position))
        rows.append({"account_id": owner.id, "position": position, "words": len(take.digits) or 1, "sealed": sealed})
        position += rows[-1]["words"]
    return rows


def add_rows(connection: Connection, owner: Owner, rows: Rows) -> None:
    connection.execute(_ADD, rows)
    connection.execute(_DROP_OLD, {"of": owner.id, "before": rows[-1]["position"] + rows[-1]["words"] - WORDS_KEPT})


def drop_adaptations(connection: Connection, owner: Owner) -> None:
    connection.execute(_DROP, {"of": owner.id})
