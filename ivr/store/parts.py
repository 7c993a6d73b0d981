"""The sealed parts of an account's voice. Each is bound to one enrolment."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from ivr.store.owner import Owner
from ivr.store.schema import accounts, voice_parts

_OWN = voice_parts.c.account_id == bindparam("of")
_READ = select(voice_parts.c.sealed).where(_OWN, voice_parts.c.part == bindparam("part"))
_DROP = delete(voice_parts).where(_OWN, voice_parts.c.part.in_(bindparam("parts", expanding=True)))
_ADD = insert(voice_parts)
_REVISE = update(accounts).where(accounts.c.id == bindparam("of"), accounts.c.voice_revision == bindparam("read"))


def read_part(connection: Connection, owner: Owner, part: str) -> bytes:
    """Empty if there is none."""
    sealed = connection.scalar(_READ, {"of": owner.id, "part": part})
    return b"" if sealed is None else owner.open(sealed, part, owner.row["enrolment_id"])


def replace_parts(connection: Connection, owner: Owner, parts: dict[str, bytes], drop: Sequence[str] = ()) -> bool:
    """False, with nothing written, if the voice has changed since `owner` was read."""
    revision = owner.row["voice_revision"]
    if not connection.execute(_REVISE, {"of": owner.id, "read": revision, "voice_revision": revision + 1}).rowcount:
        return False
    connection.execute(_DROP, {"of": owner.id, "parts": [*parts, *drop]})
    for part, data in parts.items():
        sealed = owner.seal(data, part, owner.row["enrolment_id"])
        connection.execute(_ADD, {"account_id": owner.id, "part": part, "sealed": sealed})
    return True
