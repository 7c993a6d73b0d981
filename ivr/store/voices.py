"""An account's consent, its speech, and the voiceprint derived from that speech."""

from __future__ import annotations

import json
import secrets
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from ivr.results import Credential
from ivr.store.attempts import clear_failures
from ivr.store.codes import spend_code
from ivr.store.connection import run
from ivr.store.database import Database
from ivr.store.errors import Damaged, NotFound
from ivr.store.keys import Owner
from ivr.store.schema import accounts, adaptations, held_enrolments, voice_parts
from verifier.audio import from_pcm, to_pcm
from verifier.errors import UnusableTake
from verifier.types import Evidence, Take, Voiceprint

if TYPE_CHECKING:
    from verifier.engine import Verifier
    from verifier.fraud.replay import Fingerprints

_LENGTHS = struct.Struct(">II")

_OWN_PART = voice_parts.c.account_id == bindparam("of")
_READ_PART = select(voice_parts.c.sealed).where(_OWN_PART, voice_parts.c.part == bindparam("part"))
_DROP_PART = delete(voice_parts).where(_OWN_PART, voice_parts.c.part == bindparam("part"))
_ADD_PART = insert(voice_parts)
_AS_READ = (accounts.c.id == bindparam("of")) & (accounts.c.voice_revision == bindparam("read"))
_REVISE = update(accounts).where(_AS_READ).returning(accounts.c.id)

WORDS_KEPT = 30
FORMER_PART = "adaptation"  # where format 0002 kept them all, as they stay until the account next adapts
_OWN_TAKES = adaptations.c.account_id == bindparam("of")
_READ_TAKES = select(adaptations.c.position, adaptations.c.sealed).where(_OWN_TAKES).order_by(adaptations.c.position)
_END = select(func.coalesce(func.max(adaptations.c.position + adaptations.c.words), 0).label("words")).where(_OWN_TAKES)
_DROP_TAKES = delete(adaptations).where(_OWN_TAKES)
_DROP_OLD = _DROP_TAKES.where(adaptations.c.position < bindparam("before"))
_ADD_TAKES = insert(adaptations)

Rows = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Consent:
    wording: str
    method: str  # how it was given, such as "keypad"
    given_at: datetime

    def to_bytes(self) -> bytes:
        return json.dumps({**vars(self), "given_at": self.given_at.isoformat()}).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        agreed = json.loads(data)
        return cls(agreed["wording"], agreed["method"], datetime.fromisoformat(agreed["given_at"]))


def pack_takes(takes: Sequence[Take]) -> bytes:
    pieces = ((take.digits.encode("ascii"), to_pcm(take.samples)) for take in takes)
    return b"".join(_LENGTHS.pack(len(digits), len(pcm)) + digits + pcm for digits, pcm in pieces)


def unpack_takes(data: bytes) -> list[Take]:
    takes = []
    end = 0
    while end < len(data):
        digits_length, pcm_length = _LENGTHS.unpack_from(data, end)
        start = end + _LENGTHS.size
        middle, end = start + digits_length, start + digits_length + pcm_length
        takes.append(Take(from_pcm(data[middle:end]), data[start:middle].decode("ascii")))
    return takes


def read_part(connection: Connection, owner: Owner, part: str) -> bytes:
    """Empty if there is none."""
    rows = run(connection, _READ_PART, of=owner.id, part=part)
    return owner.open(rows[0]["sealed"], part, owner.row["enrolment_id"]) if rows else b""


def replace_parts(connection: Connection, owner: Owner, parts: dict[str, bytes], drop: Sequence[str] = ()) -> bool:
    """False, with nothing written, if the voice has changed since `owner` was read."""
    revision = owner.row["voice_revision"]
    if not run(connection, _REVISE, of=owner.id, read=revision, voice_revision=revision + 1):
        return False
    for part in (*parts, *drop):
        run(connection, _DROP_PART, of=owner.id, part=part)
    for part, data in parts.items():
        sealed = owner.seal(data, part, owner.row["enrolment_id"])
        run(connection, _ADD_PART, account_id=owner.id, part=part, sealed=sealed)
    return True


def read_adaptations(connection: Connection, owner: Owner) -> list[Take]:
    """Oldest first."""
    rows = connection.execute(_READ_TAKES, {"of": owner.id})
    opened = [owner.open(sealed, "adaptation", owner.row["enrolment_id"], str(position)) for position, sealed in rows]
    return unpack_takes(b"".join([read_part(connection, owner, FORMER_PART), *opened]))


def next_rows(connection: Connection, owner: Owner, takes: Sequence[Take]) -> Rows:
    """For `add_rows`. They include what FORMER_PART holds, which must then be dropped."""
    rows = []
    position = run(connection, _END, of=owner.id)[0]["words"]
    for take in [*unpack_takes(read_part(connection, owner, FORMER_PART)), *takes]:
        sealed = owner.seal(pack_takes([take]), "adaptation", owner.row["enrolment_id"], str(position))
        rows.append({"account_id": owner.id, "position": position, "words": len(take.digits) or 1, "sealed": sealed})
        position += rows[-1]["words"]
    return rows


def add_rows(connection: Connection, owner: Owner, rows: Rows) -> None:
    for row in rows:
        run(connection, _ADD_TAKES, **row)
    run(connection, _DROP_OLD, of=owner.id, before=rows[-1]["position"] + rows[-1]["words"] - WORDS_KEPT)


def drop_adaptations(connection: Connection, owner: Owner) -> None:
    connection.execute(_DROP_TAKES, {"of": owner.id})


@dataclass(frozen=True)
class Voice:
    account: str = field(repr=False)
    enrolment_id: str
    voiceprint: Voiceprint


@dataclass(frozen=True, repr=False)
class NewVoice:
    takes: Sequence[Take]
    voiceprint: Voiceprint
    fingerprints: Fingerprints
    consent: Consent


@dataclass(frozen=True, repr=False)
class Authority:
    """What entitled a speaker to enrol when they began. It must still hold when their voice is saved."""

    code: str | None = None  # without one, they were vouched for
    account_id: str | None = None  # if the account existed then
    operator: Credential | None = None  # who vouched or placed the call, if they came over HTTP

    def claim(self, database: Database, connection: Connection, account: str) -> Owner:
        """Spends the code, and creates the account if it was new."""
        if self.operator:
            database.check_rights(connection, self.operator)
        owner = database.find_or_create(connection, account)
        if self.account_id not in (None, owner.id):
            raise NotFound(f"account {account!r} was erased while it was being enrolled")
        spend_code(database, connection, owner, self.code)
        return owner


VOUCHED = Authority()


def voiceprint_from_usable(verifier: Verifier, takes: Sequence[Take], adaptations: Sequence[Take] = ()) -> Voiceprint:
    """For speech that cannot be asked for again: a take that this model mishears is left out, up to half of them."""
    usable = list(takes)
    while True:
        try:
            return verifier.enrol(usable, adaptations)
        except UnusableTake as error:
            del usable[error.number - 1]
            if 2 * len(usable) < len(takes):
                raise


class Voices:
    """Voiceprints are built between transactions, since that takes long enough to hold up other calls."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def enrol(self, account: str, voice: NewVoice, authority: Authority = VOUCHED) -> None:
        """Checks no voice: `submit_enrolment` does."""
        with self._database.writing() as connection:
            owner = authority.claim(self._database, connection, account)
            self.save(connection, owner, voice, "vouched" if authority.code is None else "code")

    def save(self, connection: Connection, owner: Owner, voice: NewVoice, authority: str) -> None:
        """Replaces any earlier voice, and any that is held, and lifts any lock."""
        now = self._database.now()
        used_at = max(now, owner.row["used_at"])
        clear_failures(connection, owner, enrolment_id=secrets.token_hex(16), enrolled_at=now, used_at=used_at)
        connection.execute(delete(held_enrolments).where(held_enrolments.c.account_id == owner.id))
        parts = {
            "consent": voice.consent.to_bytes(),
            "enrolment": pack_takes(voice.takes),
            "voiceprint": voice.voiceprint.to_bytes(),
            "fingerprints": voice.fingerprints,
        }
        replace_parts(connection, self._database.require(connection, owner.name), parts, drop=[FORMER_PART])
        drop_adaptations(connection, owner)
        self._database.audit(connection, "enrolment-saved", owner.id, detail=authority)

    def load(self, account: str, verifier: Verifier) -> Voice | None:
        """None if the account is unknown or not enrolled. A voiceprint from another model is rebuilt."""
        with self._database.reading() as connection:
            owner = self._database.find(connection, account)
            if owner is None or owner.row["enrolment_id"] is None:
                return None
            if voiceprint := _read_voiceprint(connection, owner, verifier):
                return Voice(account, owner.row["enrolment_id"], voiceprint)
            speech = _read_speech(connection, owner)
        voiceprint = voiceprint_from_usable(verifier, *speech)
        parts = {"voiceprint": voiceprint.to_bytes()}
        with self._database.writing() as connection:
            replace_parts(connection, owner, parts)
        return Voice(account, owner.row["enrolment_id"], voiceprint)

    def decoy(self, account: str) -> str | None:
        """Some other enrolled account, always the same one for this name, known or not."""
        digests = accounts.c.name_digest
        enrolled = select(accounts).where(accounts.c.enrolment_id.is_not(None)).order_by(digests).limit(1)
        with self._database.reading() as connection:
            digest = self._database.name_digest(connection, account)
            for others in (digests > digest, digests < digest):
                if row := connection.execute(enrolled.where(others)).mappings().first():
                    return self._database.owner(row).name
        return None

    def adapt(self, voice: Voice, takes: Sequence[Take], evidence: Evidence, verifier: Verifier) -> None:
        """Add the words of a confident accept, unless the account's voice was replaced in the meantime."""
        with self._database.reading() as connection:
            owner = self._database.find(connection, voice.account)
            if owner is None or owner.row["enrolment_id"] != voice.enrolment_id:
                return
            rows = next_rows(connection, owner, takes)
            current = _read_voiceprint(connection, owner, verifier)
        # An operator has gone back to the enrolment, or another server has another model.
        if current is None:
            return
        parts = {"voiceprint": verifier.adapt_to(current, evidence).to_bytes()}
        with self._database.writing(synced=False) as connection:
            if replace_parts(connection, owner, parts, drop=[FORMER_PART]):
                add_rows(connection, owner, rows)
                self._database.audit(connection, "adapted", owner.id)

    def revert(self, account: str) -> None:
        """Drop what adaptation added. The next call rebuilds the voiceprint from the enrolment alone."""
        with self._database.writing() as connection:
            owner = self._database.require(connection, account, lock=True)
            replace_parts(connection, owner, {}, drop=[FORMER_PART, "voiceprint"])
            drop_adaptations(connection, owner)
            self._database.audit(connection, "reverted", owner.id)

    def speech(self, account: str) -> tuple[list[Take], list[Take]]:
        """The takes from enrolment, and those that adaptation added, oldest first."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            return _read_speech(connection, owner) if owner.row["enrolment_id"] else ([], [])

    def consent(self, account: str) -> Consent | None:
        with self._database.reading() as connection:
            stored = read_part(connection, self._database.require(connection, account), "consent")
        return Consent.from_bytes(stored) if stored else None


def _read_voiceprint(connection: Connection, owner: Owner, verifier: Verifier) -> Voiceprint | None:
    stored = read_part(connection, owner, "voiceprint")
    voiceprint = Voiceprint.from_bytes(stored) if stored else None
    return voiceprint if voiceprint and voiceprint.model_id == verifier.model_id else None


def _read_speech(connection: Connection, owner: Owner) -> tuple[list[Take], list[Take]]:
    enrolment = unpack_takes(read_part(connection, owner, "enrolment"))
    if not enrolment:
        raise Damaged("an account's enrolment speech is missing from the store")
    return enrolment, read_adaptations(connection, owner)
