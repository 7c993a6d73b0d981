"""A driver may hold audio back until the session is due."""

import pytest

from ivr.audio import FRAME
from ivr.session import Session
from ivr.session.actions import Heard, Play
from ivr.session.events import Audio, Tick
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import enrolled, speakers_in


@pytest.fixture(scope="module")
def harness(verifier):
    with enrolled(verifier, speakers_in(SYNTHETIC_WORDS)) as harness:
        yield harness


def hold_audio_back(monkeypatch):
    handle, held, reads = Session.handle, bytearray(), []

    def when_due(session, event, now):
        if not isinstance(event, Audio | Tick):
            return handle(session, event, now)
        held.extend(getattr(event, "pcm", b""))
        if now < session.due - 1e-9 or not held:
            return []
        reads.append(now)
        pcm, held[:] = bytes(held), b""
        return handle(session, Audio(pcm), now)

    monkeypatch.setattr(Session, "handle", when_due)
    return reads


@pytest.mark.parametrize("group_size", [1, 3])
@pytest.mark.parametrize("line", ["landline", "noisy"])
def test_a_call_goes_just_the_same_with_a_fraction_of_the_reads(harness, monkeypatch, line, group_size):
    def ring(seed):
        caller = harness.caller(harness.speakers[seed % 2], line=line, seed=seed)
        harness.ring(caller, group_size=group_size)
        return [step for step in caller.transcript if isinstance(step[1], Play | Heard)], caller.outcome.score

    frame_by_frame = [ring(seed) for seed in range(3)]
    reads = hold_audio_back(monkeypatch)
    assert [ring(seed) for seed in range(3)] == frame_by_frame
    assert len(reads) < sum(steps[-1][0] for steps, _ in frame_by_frame) / FRAME / 5
