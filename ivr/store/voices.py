"""An account's consent, its speech, and the voiceprint derived from that speech."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from sqlalchemy import Connection, delete, insert, select, update

from ivr.store.database import Database, Owner
from ivr.store.errors import StoreError
from ivr.store.schema import accounts, codes, voice_parts
from ivr.store.takes import pack_takes, unpack_takes
from verifier.answer import Take
from verifier.derived import Voiceprint
from verifier.errors import InputError

ADAPTATION_WORDS = 30


class Enroller(Protocol):
    @property
    def model_id(self) -> str: ...

    def enrol(self, takes: Sequence[Take], adaptations: Sequence[Take] = ()) -> Voiceprint: ...

    def adapt(self, voiceprint: Voiceprint, takes: Sequence[Take]) -> Voiceprint: ...


class CodeSpent(InputError):
    """Another call used the code first, or an operator replaced it."""


@dataclass(frozen=True)
class Consent:
    wording: str
    method: str  # how it was given, such as "keypad"
    given_at: datetime


@dataclass(frozen=True)
class Voice:
    account: str = field(repr=False)
    enrolment_id: str
    voiceprint: Voiceprint


class Voices:
    """Voiceprints are built between transactions, since that takes long enough to hold up other calls."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def enrol(
        self, account: str, takes: Sequence[Take], verifier: Enroller, consent: Consent, code: str | None = None
    ) -> None:
        """All or nothing: replaces any earlier voice, lifts any lock and spends the account's code.

        Without `code`, whoever calls this vouches for the speaker.
        """
        speech = pack_takes(takes)
        voiceprint = verifier.enrol(unpack_takes(speech))
        agreed = {"wording": consent.wording, "method": consent.method, "given_at": consent.given_at.isoformat()}
        parts = {"consent": json.dumps(agreed).encode(), "enrolment": speech, "voiceprint": voiceprint.to_bytes()}
        with self._database.writing() as connection:
            owner = self._database.find_or_create(connection, account)
            spent = connection.scalar(delete(codes).where(codes.c.account_id == owner.id).returning(codes.c.digest))
            if code is not None and spent != self._database.code_digest(owner, code):
                raise CodeSpent("the enrolment code has been used or replaced")
            connection.execute(
                update(accounts)
                .where(accounts.c.id == owner.id)
                .values(enrolment_id=secrets.token_hex(16), enrolled_at=self._database.now(), failures=0)
            )
            self._replace(connection, self._database.require(connection, account), parts, drop=["adaptation"])
            self._database.audit(connection, "enrolment-saved", owner.id, detail="vouched" if code is None else "code")

    def load(self, account: str, verifier: Enroller) -> Voice | None:
        """None if the account is unknown or not enrolled. A voiceprint from another model is rebuilt."""
        with self._database.reading() as connection:
            owner = self._database.find(connection, account)
            if owner is None or owner.row["enrolment_id"] is None:
                return None
            stored = _read_part(connection, owner, "voiceprint")
            voiceprint = Voiceprint.from_bytes(stored) if stored else None
            if voiceprint is not None and voiceprint.model_id == verifier.model_id:
                return Voice(account, owner.row["enrolment_id"], voiceprint)
            enrolment, adaptations = _read_speech(connection, owner)
        voiceprint = verifier.enrol(enrolment, adaptations)
        with self._database.writing() as connection:
            self._replace(connection, owner, {"voiceprint": voiceprint.to_bytes()})
        return Voice(account, owner.row["enrolment_id"], voiceprint)

    def adapt(self, voice: Voice, takes: Sequence[Take], verifier: Enroller) -> None:
        """Add the words of a confident accept, unless the account's voice was replaced in the meantime."""
        with self._database.reading() as connection:
            owner = self._database.find(connection, voice.account)
            if owner is None or owner.row["enrolment_id"] != voice.enrolment_id:
                return
            adaptations = [*unpack_takes(_read_part(connection, owner, "adaptation")), *takes]
            stored = _read_part(connection, owner, "voiceprint")
        # An operator has gone back to the enrolment, or another server has another model.
        if not stored or (current := Voiceprint.from_bytes(stored)).model_id != verifier.model_id:
            return
        while sum(len(take.digits) for take in adaptations) > ADAPTATION_WORDS:
            del adaptations[0]
        speech = pack_takes(adaptations)
        voiceprint = verifier.adapt(current, takes)
        with self._database.writing() as connection:
            if self._replace(connection, owner, {"adaptation": speech, "voiceprint": voiceprint.to_bytes()}):
                self._database.audit(connection, "adapted", owner.id)

    def revert(self, account: str) -> None:
        """Drop what adaptation added. The next call rebuilds the voiceprint from the enrolment alone."""
        with self._database.writing() as connection:
            owner = self._database.require(connection, account, lock=True)
            self._replace(connection, owner, {}, drop=["adaptation", "voiceprint"])
            self._database.audit(connection, "reverted", owner.id)

    def speech(self, account: str) -> tuple[list[Take], list[Take]]:
        """The takes from enrolment, and those that adaptation added, oldest first."""
        with self._database.reading() as connection:
            owner = self._database.require(connection, account)
            return _read_speech(connection, owner) if owner.row["enrolment_id"] else ([], [])

    def consent(self, account: str) -> Consent | None:
        with self._database.reading() as connection:
            stored = _read_part(connection, self._database.require(connection, account), "consent")
        if not stored:
            return None
        agreed = json.loads(stored)
        return Consent(agreed["wording"], agreed["method"], datetime.fromisoformat(agreed["given_at"]))

    def _replace(self, connection: Connection, owner: Owner, parts: dict[str, bytes], drop: Sequence[str] = ()) -> bool:
        """False, with nothing written, if the voice has changed since `owner` was read."""
        revision = owner.row["voice_revision"]
        unchanged = update(accounts).where(accounts.c.id == owner.id, accounts.c.voice_revision == revision)
        if not connection.execute(unchanged.values(voice_revision=revision + 1)).rowcount:
            return False
        connection.execute(
            delete(voice_parts).where(voice_parts.c.account_id == owner.id, voice_parts.c.part.in_([*parts, *drop]))
        )
        for part, data in parts.items():
            sealed = owner.seal(data, part, owner.row["enrolment_id"])
            connection.execute(insert(voice_parts).values(account_id=owner.id, part=part, sealed=sealed))
        return True


def _read_part(connection: Connection, owner: Owner, part: str) -> bytes:
    query = select(voice_parts.c.sealed).where(voice_parts.c.account_id == owner.id, voice_parts.c.part == part)
    sealed = connection.scalar(query)
    return b"" if sealed is None else owner.open(sealed, part, owner.row["enrolment_id"])


def _read_speech(connection: Connection, owner: Owner) -> tuple[list[Take], list[Take]]:
    enrolment = unpack_takes(_read_part(connection, owner, "enrolment"))
    if not enrolment:
        raise StoreError("an account's enrolment speech is missing from the store")
    return enrolment, unpack_takes(_read_part(connection, owner, "adaptation"))
