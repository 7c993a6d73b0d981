"""Three calls through the real server, written out to be read: an enrolment, the account's holder, and an impostor."""

import asyncio
import math
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.results import Purpose
from ivr.session.actions import Decided, Heard, Play, Question, Scored
from ivr.settings import CallSettings
from ivr.store import Store
from sim.backend import Backend
from sim.callers.caller import Caller
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, Speaker, lookalikes, read_speakers
from sim.rig.served import scratch_installation, scratch_server
from sim.transports import audiosocket, memory
from verifier.audio import Seconds, from_pcm
from verifier.audio.files import write_audio
from verifier.decision import Decision
from verifier.engine import Verifier
from verifier.types import Check

_WIDTH = 100
_DECISIONS = {Decision.ACCEPT: "accept", Decision.UNSURE: "ask for more", Decision.REJECT: "reject"}
_MOST_OTHERS = 50
_CALLS = {  # each one's title, and the result that it should have
    "enrolment": ("{} enrols, on a landline", "enrolled"),
    "genuine": ("{} rings again, on another line ({})", "verified"),
    "impostor": ("{} claims the same account ({})", "rejected"),
}


def show_demo(words: Path | None, output: Path, line: str, real_time: bool, console: bool) -> int:
    """Returns the command's exit status."""
    population = Population(read_speakers(words or SYNTHETIC_WORDS), LINES[line])
    output.mkdir(parents=True, exist_ok=True)
    with scratch_installation() as config:
        with threadpool_limits(1), open_store(read_config(config), actor="demo") as store:
            demo = Demo(population, Verifier.load(), store)
            callers = f"recordings from {words}" if words else "synthetic voices (text-to-speech), not people"
            pace = "in real time" if real_time else "faster than real time"
            print(f"Three calls to a real Dopline server over AudioSocket, {pace}.\nThe callers are {callers}.")
            print("Scores above zero favour the account's holder, and those below favour an impostor.", flush=True)
            # Both ends are in this process, so no idle moment need be waited out.
            failed = demo.show_calls(output, line, speed=1 if real_time else math.inf)
            if not console:
                print("\nAdd --console to see these calls in the operator's console.")
                return int(failed)
            demo.add_the_others()
        asyncio.run(_keep_console_open(config))
    return 1  # the server ended by itself


class Demo:
    def __init__(self, population: Population, verifier: Verifier, store: Store) -> None:
        self._rng = np.random.default_rng(0)
        self._holder = max(population.speakers, key=_fewest_takes)
        self._others = [speaker for speaker in population.speakers if speaker is not self._holder][:_MOST_OTHERS]
        self._population = replace(population, speakers=[*self._others, self._holder])
        settings = CallSettings(enrol_takes=max(2, min(CallSettings.enrol_takes, _fewest_takes(self._holder))))
        self._backend = Backend(verifier, store, settings, PromptSet.load())

    def show_calls(self, output: Path, line: str, speed: float) -> bool:
        """Makes each call, prints it and saves its sound. True if one did not end as it should."""
        failed = False
        for number, (name, speaker, caller) in enumerate(self._callers(), 1):
            caller.recording = []
            audiosocket.run_calls(self._backend, [caller], 1, speed)
            write_audio(path := output / f"{number}-{name}.wav", from_pcm(b"".join(caller.recording)))
            title, expected = _CALLS[name]
            print(f"\n{number}. {title.format(speaker.name, line)}")
            print(*describe_call(caller), f"  Saved as {path}", sep="\n", flush=True)
            if (result := caller.outcome.result if caller.outcome else "with no result") != expected:
                print(f"dopline: call {number} should have ended {expected}, but ended {result}", file=sys.stderr)
                failed = True
        return failed

    def add_the_others(self) -> None:
        """An account and a call for each other speaker: tuning scores callers against one another's accounts."""
        others = replace(self._population, speakers=self._others)
        others.enrol(self._backend)
        callers = [others.caller(each, each, Repertoire(each.test, self._rng), self._rng) for each in self._others]
        memory.run_calls(self._backend, callers)

    def _callers(self) -> list[tuple[str, Speaker, Caller]]:
        population, holder, rng = self._population, self._holder, self._rng
        on_landline = replace(population, line=LINES["landline"])
        enrolling = on_landline.caller(holder, holder, Repertoire(holder.enrol, rng), rng)
        enrolling.request = replace(enrolling.request, purpose=Purpose.ENROL)
        enrolling.keys[Question.CODE] = self._backend.store.codes.issue(population.account(holder)).digits + "#"
        calls = [("enrolment", holder, enrolling)]
        for name, speaker in (("genuine", holder), ("impostor", lookalikes(holder, population.speakers)[0])):
            caller = population.caller(speaker, holder, Repertoire(speaker.test, rng), rng)
            caller.keys[Question.ACCOUNT] = caller.request.account + "#"
            caller.request = replace(caller.request, account="")
            calls.append((name, speaker, caller))
        return calls


async def _keep_console_open(config: Path) -> None:
    async with scratch_server(config) as (server, invitation):
        print(f"\n{invitation}\nThe other speakers have an account and a call there too.")
        print("Ctrl-C closes it, and deletes its store.", flush=True)
        await server.process.wait()


def _fewest_takes(speaker: Speaker) -> int:
    return min(Counter(take.digits for take in speaker.enrol).values())


def describe_call(caller: Caller) -> Iterator[str]:
    scored = [action for _, action in caller.transcript if isinstance(action, Scored)]
    digit_scores = iter(scored[-1].digit_scores if scored else ())
    for at, action in caller.transcript:
        if isinstance(action, Play):
            yield _entry(at, "Dopline", " ".join(action.digits) or action.text)
            if action.asks not in (None, Question.DIGITS) and (keys := caller.keys.get(action.asks)):
                yield _entry(at + action.duration, "caller", f"presses {keys}")
        elif isinstance(action, Heard) and action.check is Check.MATCH:
            scores = " ".join(f"{score:+.1f}" for _, score in zip(action.heard, digit_scores, strict=False))
            yield _entry(at, "caller", f"{' '.join(action.heard):<12}{'score ' if scores else ''}{scores}")
        elif isinstance(action, Heard):
            yield _entry(at, "caller", f"{' '.join(action.heard) or '...':<12}({action.check})")
        elif isinstance(action, Scored):
            count = len(action.digit_scores)
            yield _entry(at, "", f"score over {count} digits {action.score:+.1f}: {_DECISIONS[action.decision]}")
        elif isinstance(action, Decided):
            outcome = action.outcome
            yield _entry(at, "dialplan", f"{outcome.result.upper()} ({outcome.reason}), account {outcome.account}")


def _entry(at: Seconds, who: str, text: str) -> str:
    start = f"  {int(at // 60)}:{at % 60:04.1f}  {who:<10}"
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start))
