"""Three calls through the real server, written out to be read: an enrolment, the account's holder, and an impostor."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ivr.audio.prompts import PromptSet
from ivr.results import Purpose
from ivr.session.actions import Decided, Heard, Play, Question, Scored
from ivr.settings import CallSettings
from ivr.store import Store
from sim.backend import Backend
from sim.callers.caller import Caller
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, Speaker, lookalikes
from sim.transports import audiosocket, memory
from verifier.audio import Seconds
from verifier.decision import Decision
from verifier.engine import Verifier
from verifier.types import Check

_WIDTH = 100
_DECISIONS = {Decision.ACCEPT: "accept", Decision.UNSURE: "ask for more", Decision.REJECT: "reject"}

_MOST_OTHERS = 50


def describe_call(caller: Caller) -> Iterator[str]:
    scored = [action for _, action in caller.transcript if isinstance(action, Scored)]
    digit_scores = iter(scored[-1].digit_scores if scored else ())
    for at, action in caller.transcript:
        if isinstance(action, Play):
            yield _line(at, "Dopline", " ".join(action.digits) or action.text)
            if action.asks not in (None, Question.DIGITS) and (keys := caller.keys.get(action.asks)):
                yield _line(at + action.duration, "caller", f"presses {keys}")
        elif isinstance(action, Heard) and action.check is Check.MATCH:
            scores = " ".join(f"{score:+.1f}" for _, score in zip(action.heard, digit_scores, strict=False))
            yield _line(at, "caller", f"{' '.join(action.heard):<12}{'score ' if scores else ''}{scores}")
        elif isinstance(action, Heard):
            yield _line(at, "caller", f"{' '.join(action.heard) or '...':<12}({action.check})")
        elif isinstance(action, Scored):
            count = len(action.digit_scores)
            yield _line(at, "", f"score over {count} digits {action.score:+.1f}: {_DECISIONS[action.decision]}")
        elif isinstance(action, Decided):
            outcome = action.outcome
            yield _line(at, "dialplan", f"{outcome.result.upper()} ({outcome.reason}), account {outcome.account}")


def _line(at: Seconds, who: str, text: str) -> str:
    start = f"  {int(at // 60)}:{at % 60:04.1f}  {who:<10}"
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start))


class Demo:
    def __init__(self, population: Population, verifier: Verifier, store: Store) -> None:
        self._rng = np.random.default_rng(0)
        self._holder = max(population.speakers, key=_fewest_takes)
        self._others = [speaker for speaker in population.speakers if speaker is not self._holder][:_MOST_OTHERS]
        self._population = replace(population, speakers=[*self._others, self._holder])
        settings = CallSettings(enrol_takes=max(2, min(CallSettings.enrol_takes, _fewest_takes(self._holder))))
        self._backend = Backend(verifier, store, settings, PromptSet.load())

    def calls(self, speed: float) -> Iterator[tuple[str, Speaker, Caller]]:
        """Each call as it ends: its name, who spoke, and their transcript and recording."""
        population, holder, rng = self._population, self._holder, self._rng
        enrolling = replace(population, line=LINES["landline"]).caller(
            holder, holder, Repertoire(holder.enrol, rng), rng
        )
        enrolling.request = replace(enrolling.request, purpose=Purpose.ENROL)
        enrolling.keys[Question.CODE] = self._backend.store.codes.issue(population.account(holder)).digits + "#"
        calls = [("enrolment", holder, enrolling)]
        for name, speaker in (("genuine", holder), ("impostor", lookalikes(holder, population.speakers)[0])):
            caller = population.caller(speaker, holder, Repertoire(speaker.test, rng), rng)
            caller.keys[Question.ACCOUNT] = caller.request.account + "#"
            caller.request = replace(caller.request, account="")
            calls.append((name, speaker, caller))
        for name, speaker, caller in calls:
            caller.recording = []
            audiosocket.run_calls(self._backend, [caller], 1, speed)
            yield name, speaker, caller

    def add_the_others(self) -> None:
        """An account and a call for each other speaker: tuning scores callers against one another's accounts."""
        population, rng = replace(self._population, speakers=self._others), self._rng
        population.enrol(self._backend)
        memory.run_calls(
            self._backend,
            [population.caller(each, each, Repertoire(each.test, rng), rng) for each in population.speakers],
        )


def _fewest_takes(speaker: Speaker) -> int:
    return min(Counter(take.digits for take in speaker.enrol).values())
