"""Fills a store with many accounts and calls, by copying a few real ones. Every copy can be unsealed."""

import secrets
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, insert, select

from ivr.admin.setup import open_store, set_up
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.results import Reason
from ivr.settings import CALL_DAYS, DAY, AmiSettings
from ivr.store import Store
from ivr.store.keys import Key, Owner
from ivr.store.schema import accounts, audit, calls, voice_parts
from ivr.store.voices import read_part
from sim.backend import NO_LOCKS, Backend
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, lookalikes
from sim.rig.served import write_config
from sim.transports.memory import run_calls
from verifier.errors import InputError

_BATCH = 5000
# Only these keep their bulky parts, at tens of kilobytes each, and none keeps its speech. No page reads more.
_CALLS_WITH_EVIDENCE, _ACCOUNTS_WITH_VOICES = 3000, 3000
_REFUSED, _RARE = 0.06, 0.001
_Values = dict[str, Any]


def install_with_many_calls(
    path: Path, ami: AmiSettings, population: Population, call_count: int, account_count: int
) -> None:
    """`path` is for its configuration. It locks nobody, and takes audio that it has heard before."""
    set_up(write_config(path, [ami], store=NO_LOCKS, call={"refuse_replays": False}))
    config = read_config(path)
    with open_store(config) as store:
        _place_calls(Backend(config.verifier.load(), store, config.call, PromptSet.load()), population)
        fill(store, call_count, account_count)


def _place_calls(backend: Backend, population: Population) -> None:
    population.enrol(backend)
    rng = np.random.default_rng(0)
    for holder in population.speakers:
        for speaker in (lookalikes(holder, population.speakers)[0], holder, holder):
            run_calls(backend, [population.caller(speaker, holder, Repertoire(speaker.test, rng), rng)])


def fill(store: Store, call_count: int, account_count: int) -> None:
    """The store must hold accepted and refused calls. A thousandth of the copies are flagged, and as many marked."""
    database = store.database
    rng = np.random.default_rng(0)
    with database.writing() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA cache_size = -400000")
        real = [database.owner(row) for row in connection.execute(select(accounts)).mappings()]
        originals = [each for owner in real if all((each := _Original(connection, owner)).calls.values())]
        if not originals:
            raise InputError("no account has both an accepted and a refused call to copy")
        owners = [_copy_account(store, originals[n % len(originals)].owner, n) for n in range(account_count)]
        connection.execute(insert(accounts), [dict(owner.row) for owner in owners])
        for number, owner in enumerate(owners):
            parts = originals[number % len(originals)].parts_for(owner, number < _ACCOUNTS_WITH_VOICES)
            connection.execute(insert(voice_parts), list(parts))
        step = (CALL_DAYS - 1) * DAY / call_count
        now = database.now()
        for first in range(0, call_count, _BATCH):
            rows = []
            for age in range(call_count - first, max(call_count - first - _BATCH, 0), -1):
                is_new = age <= _CALLS_WITH_EVIDENCE
                luck = rng.random(3)
                number = int(luck[0] * (min(account_count, _ACCOUNTS_WITH_VOICES) if is_new else account_count))
                reason = Reason.VOICE_DIFFERS if luck[1] < _REFUSED else Reason.VOICE_MATCHED
                label = "genuine" if luck[2] < _RARE / 2 else "fraud" if luck[2] < _RARE else None
                # Ids in order make this several times quicker, and no query slower.
                call_id = str(uuid.UUID(int=call_count - age))
                row = originals[number % len(originals)].call_for(
                    owners[number], call_id, reason, is_new or bool(label)
                )
                flag = "replayed" if luck[2] > 1 - _RARE else None
                rows.append({**row, "ended_at": now - age * step, "label": label, "flag": flag})
            connection.execute(insert(calls), rows)
            connection.execute(insert(audit), [_entry(row) for row in rows])
    database.engine.dispose()


class _Original:
    def __init__(self, connection: Connection, owner: Owner) -> None:
        self.owner = owner
        self.parts = {part: read_part(connection, owner, part) for part in ("consent", "voiceprint")}
        own = select(calls).where(calls.c.account_id == owner.id)
        self.calls = {
            reason: [self._open(row) for row in connection.execute(own.where(calls.c.reason == reason)).mappings()]
            for reason in (Reason.VOICE_MATCHED, Reason.VOICE_DIFFERS)
        }

    def _open(self, row: Mapping[Any, Any]) -> tuple[_Values, bytes, bytes]:
        details = self.owner.open(row["sealed_details"], "call", row["id"])
        evidence = self.owner.open(row["sealed_evidence"], "evidence", row["id"])
        return {name: row[name] for name in ("purpose", "result", "reason")}, details, evidence

    def parts_for(self, owner: Owner, with_voiceprint: bool) -> Iterator[_Values]:
        """A part that is left out is sealed empty, or `dopline doctor` would find the account damaged."""
        left_out = ("enrolment",) if with_voiceprint else ("enrolment", "voiceprint")
        for part, data in (self.parts | dict.fromkeys(left_out, b"")).items():
            yield {"account_id": owner.id, "part": part, "sealed": owner.seal(data, part, owner.row["enrolment_id"])}

    def call_for(self, owner: Owner, call_id: str, reason: Reason, with_evidence: bool) -> _Values:
        row, details, evidence = self.calls[reason][int(call_id[-4:], 16) % len(self.calls[reason])]
        return {
            **row,
            "id": call_id,
            "account_id": owner.id,
            "sealed_details": owner.seal(details, "call", call_id),
            "sealed_evidence": owner.seal(evidence, "evidence", call_id) if with_evidence else None,
        }


def _copy_account(store: Store, original: Owner, number: int) -> Owner:
    row = {**original.row, **store.database.new_account(f"copy {number}", key := Key())}
    row |= {"enrolment_id": secrets.token_hex(16), "used_at": original.row["used_at"] - 60 - number}
    return Owner(row, key)


def _entry(call: _Values) -> _Values:
    names = {"account_id": call["account_id"], "call_id": call["id"]}
    return {"at": call["ended_at"], "actor": "server", "action": "verify", "detail": call["result"], **names}
