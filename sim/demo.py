"""Three calls through the real server: an enrolment, the account's holder, and an impostor."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivr.actions import Question
from ivr.results import Purpose
from ivr.settings import CallSettings
from ivr.store import Store
from prompts.catalogue import PromptSet
from sim import audiosocket, memory
from sim.caller import Caller
from sim.cast import Cast
from sim.lines import LINES
from sim.speakers import Repertoire, Speaker, lookalikes
from sim.transport import Stage
from verifier.engine import Verifier

_MOST_OTHERS = 50


class Demo:
    def __init__(self, cast: Cast, verifier: Verifier, store: Store) -> None:
        self._rng = np.random.default_rng(0)
        self._holder = max(cast.speakers, key=_fewest_takes)
        self._others = [speaker for speaker in cast.speakers if speaker is not self._holder][:_MOST_OTHERS]
        self._cast = replace(cast, speakers=[*self._others, self._holder])
        settings = CallSettings(enrol_takes=max(2, min(CallSettings.enrol_takes, _fewest_takes(self._holder))))
        self._stage = Stage(verifier, store, settings, PromptSet.load())

    def calls(self, speed: float) -> Iterator[tuple[str, Speaker, Caller]]:
        """Each call as it ends: its name, who spoke, and their transcript and recording."""
        cast, holder, rng = self._cast, self._holder, self._rng
        enrolling = replace(cast, line=LINES["landline"]).caller(holder, holder, Repertoire(holder.enrol, rng), rng)
        enrolling.request = replace(enrolling.request, purpose=Purpose.ENROL)
        enrolling.keys[Question.CODE] = self._stage.store.codes.issue(cast.account(holder)).digits + "#"
        calls = [("enrolment", holder, enrolling)]
        for name, speaker in (("genuine", holder), ("impostor", lookalikes(holder, cast.speakers)[0])):
            caller = cast.caller(speaker, holder, Repertoire(speaker.test, rng), rng)
            caller.keys[Question.ACCOUNT] = caller.request.account + "#"
            caller.request = replace(caller.request, account="")
            calls.append((name, speaker, caller))
        for name, speaker, caller in calls:
            caller.recording = []
            audiosocket.run_calls(self._stage, [caller], 1, speed)
            yield name, speaker, caller

    def add_the_others(self) -> None:
        """An account and a call for each other speaker: tuning scores callers against one another's accounts."""
        cast, rng = replace(self._cast, speakers=self._others), self._rng
        cast.enrol(self._stage)
        memory.run_calls(
            self._stage, [cast.caller(each, each, Repertoire(each.test, rng), rng) for each in cast.speakers]
        )


def _fewest_takes(speaker: Speaker) -> int:
    return min(Counter(take.digits for take in speaker.enrol).values())
