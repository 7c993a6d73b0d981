"""Everything that the store holds about one account, in the clear."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import numpy as np
import soundfile

from ivr.store import CallRecord, Store
from verifier.audio import SAMPLE_RATE
from verifier.errors import InputError
from verifier.types import Take

_BETWEEN_TAKES = SAMPLE_RATE // 4


def describe_call(call: CallRecord) -> dict[str, Any]:
    fields = {name: value for name, value in vars(call).items() if name not in ("details", "evidence")}
    return {**fields, "score": None, "policy": None, "threshold": None, "looks": [], "turns": [], **call.details}


def describe_account(store: Store, name: str, calls: int | None = 20, audit: int | None = 20) -> dict[str, Any]:
    """The account as plain values, with the newest `calls` and `audit` entries, or all of them."""
    account = store.accounts.get(name)
    consent = store.voices.consent(name)
    held = store.held.get(name)
    enrolment, adaptations = store.voices.speech(name)
    return {
        **asdict(account),
        "enrolment_words": sum(len(take.digits) for take in enrolment),
        "adaptation_words": sum(len(take.digits) for take in adaptations),
        "consent": consent and asdict(consent),
        "held_enrolment": held and asdict(held[0]),
        "watched_calls": [entry.call_id for entry in store.watchlist.all() if entry.account == name],
        "open_challenges": store.challenges.of(name),
        "calls": [describe_call(call) for call in store.calls.of(name, calls)],
        "audit": [asdict(entry) for entry in store.audit.entries(account.id, audit)],
    }


def export_account(store: Store, name: str) -> bytes:
    """A ZIP file. The export is written to the audit trail."""
    store.audit.note("exported", store.accounts.get(name).id)
    description = describe_account(store, name, calls=None, audit=None)
    held = store.held.get(name)
    files = {"account.json": json.dumps(description, indent=1, default=datetime.isoformat).encode()}
    speech = dict(zip(("enrolment", "adaptation"), store.voices.speech(name), strict=True))
    speech["held-enrolment"] = held[1] if held else []
    for number, call_id in enumerate((call["call_id"] for call in description["calls"]), 1):
        speech[f"calls/{number}"] = store.calls.audio(call_id)
        for evidence in store.samples.evidence([call_id]).values():
            files[f"calls/{number}/evidence.safetensors"] = evidence.to_bytes()
    files |= {f"watchlist/{n}.safetensors": data for n, data in enumerate(store.watchlist.evidence_of(name), 1)}
    files["fingerprints.bin"] = store.calls.fingerprints(name)
    for folder, takes in speech.items():
        files |= {f"{folder}/{n:02}-{take.digits[:20]}.wav": as_wav([take]) for n, take in enumerate(takes, 1)}
    for voiceprint in store.samples.voiceprints([description["id"]]).values():
        files["voiceprint.safetensors"] = voiceprint.to_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            if data:
                archive.writestr(path, data)
    return buffer.getvalue()


def as_wav(takes: Sequence[Take]) -> bytes:
    """The takes in a row, with short pauses."""
    samples = np.concatenate([np.pad(take.samples, (0, _BETWEEN_TAKES)) for take in takes])[:-_BETWEEN_TAKES]
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, "PCM_16", format="WAV")
    return buffer.getvalue()


def call_audio(store: Store, call_id: str) -> bytes:
    """A WAV file of the caller's answers. Taking it is written to the audit trail."""
    if not (takes := store.calls.audio(call_id)):
        raise InputError(f"no audio is kept of call {call_id!r}; see audio_days in [store]")
    store.audit.note("audio-exported", store.accounts.get(store.calls.get(call_id).account or "").id, call_id)
    return as_wav(takes)


def held_audio(store: Store, name: str) -> bytes:
    """A WAV file of the enrolment that waits for approval. Taking it is written to the audit trail."""
    _, takes = store.held.require(name)
    store.audit.note("audio-exported", store.accounts.get(name).id, detail="held enrolment")
    return as_wav(takes)
