"""Attempts at verification, made straight on a store."""

from uuid import uuid4

from ivr.store import CallRecord, Traces
from ivr.store.attempts import AttemptEnd, Count, VoiceGone


def begin(store, account):
    return store.attempts.begin(account, str(uuid4()))[0]


def end(store, account, call_id, ending, *terms):
    call = CallRecord(call_id, account, "verify", "verified" if ending is Count.PASSED else "rejected", "")
    store.calls.record(call, Traces(attempt=AttemptEnd(ending, *terms)))


def succeed(store, voice, in_shadow=False):
    try:
        end(store, voice.account, str(uuid4()), Count.PASSED, voice.enrolment_id, in_shadow)
    except VoiceGone:
        return False
    return True
