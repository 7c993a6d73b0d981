"""A line of a user's own, written with nothing but what `dopline` offers."""

from random import Random
from uuid import uuid4

import numpy as np

from dopline import Installation
from dopline.driving import (
    FRAME,
    FRAME_BYTES,
    Audio,
    CallRequest,
    Finish,
    JobRunner,
    Play,
    Playout,
    PromptSet,
    Question,
    Result,
    RunJob,
    Session,
    Tick,
)
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, read_speakers


def ring(installation, account, words):
    """Returns the outcome, and all that was played."""
    settings, prompts = installation.config.call, PromptSet.load()
    session = Session(CallRequest(str(uuid4()), account=account), settings, prompts, Random(0))
    runner = JobRunner(installation.verifier, installation.store, settings, prompts)
    playout, speech, played = Playout(), b"", b""
    actions = session.start(0)
    for frame in range(10_000):
        now = frame * FRAME
        while actions:
            playout.apply(action := actions.pop(0))
            if isinstance(action, Finish):
                return action.outcome, played
            if isinstance(action, RunJob):
                actions += session.handle(runner.run(action.job), now)
            if isinstance(action, Play) and action.asks is Question.DIGITS:
                speech = bytes(len(action.pcm) + 4000) + (32767 * words.say(action.digits)).astype("<i2").tobytes()
        played += next(playout.frames)
        actions = session.handle(Audio(speech[:FRAME_BYTES].ljust(FRAME_BYTES, b"\0")), now) + session.handle(
            Tick(), now
        )
        speech = speech[FRAME_BYTES:]
    raise AssertionError("the call did not end")


def test_a_driver_of_ones_own_verifies_the_holder_and_rejects_an_impostor(tmp_path, verifier):
    holder, impostor = read_speakers(SYNTHETIC_WORDS)
    with Installation.create(tmp_path) as installation:
        installation.verifier = verifier
        installation.enrol("1", holder.enrol)
        for speaker, result in ((holder, Result.VERIFIED), (impostor, Result.REJECTED)):
            outcome, played = ring(installation, "1", Repertoire(speaker.test, np.random.default_rng(0)))
            assert outcome.result is result and any(played)
