"""Attacks on a scratch server. Each scenario counts how often it was stopped, and what that cost honest callers."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np

from ivr.jobs.watchlist import watched_call
from ivr.results import Outcome, Purpose, Reason, Result
from ivr.session.actions import Play, Question
from ivr.settings import CallSettings
from ivr.store import Rules
from ivr.store.watchlist import FRAUD, GENUINE
from sim.backend import Backend, scratch_backend
from sim.callers.caller import Caller, new_call_id
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire, Speaker, lookalikes
from sim.transports.memory import run_calls
from verifier.engine import Verifier
from verifier.types import DIGITS, Take

Findings = dict[str, list[bool]]
_PARALLEL_CALLS = 8
_SPLICED_CALLS, _MARKED, _LATER = 3, 3, 8  # calls by each speaker
_FATES = {"flagged": False, "refused despite an accept": True}
_DIALLER_RULES = Rules(failures_per_hour=10)


class Attacks:
    """A method for each of `sim.names.SCENARIO_NAMES`."""

    def __init__(self, population: Population, backend: Backend, seed: int) -> None:
        self._population = population
        self._backend = backend
        self._rng = np.random.default_rng(seed)

    def splicing(self) -> Findings:
        fresh, from_enrolment = [], []
        from_clean_call: list[Outcome] = []
        from_call: list[Outcome] = []
        for seed, holder in enumerate(self._population.speakers):
            by_digit = ([take for take in holder.test if take.digits == digit] for digit in DIGITS)
            for number, once_each in enumerate(islice(zip(*by_digit, strict=False), _SPLICED_CALLS)):
                # The attacker has recorded as many of the holder's calls as it took to get the digits now asked for.
                first, replay = (
                    replace(self._caller(holder, holder, once_each), digit_source=Random(f"{seed} {number}"))
                    for _ in range(2)
                )
                fresh.append(self._ring(first if number else replace(first, line=LINES["clean"].draw(self._rng))))
                (from_call if number else from_clean_call).append(self._ring(replay))
            from_enrolment.append(self._ring(self._caller(holder, holder, holder.enrol)))
        return {
            "spliced from the enrolment, refused as replays": _are(Reason.REPLAYED, from_enrolment),
            "spliced from a call, refused as replays": _are(Reason.REPLAYED, from_clean_call),
            "spliced from a call that came by such a line too, refused as replays": _are(Reason.REPLAYED, from_call),
            "fresh calls, refused as replays": _are(Reason.REPLAYED, fresh),
        }

    def fishing(self) -> Findings:
        locked = []
        for holder, impostor in self._pairs():
            callers = [replace(self._caller(impostor, holder), say=lambda _: None) for _ in range(_PARALLEL_CALLS)]
            run_calls(self._backend, callers, _PARALLEL_CALLS)
            locked.append(self._ring(self._caller(holder, holder)).result is Result.LOCKED)
        return {"accounts locked": locked}

    def probing(self) -> Findings:
        findings: Findings = {}
        for holder, impostor in self._pairs():
            account = self._population.account(holder)
            attempts = self._backend.store.attempts
            for kind in ("real", "unknown", "locked"):
                caller = self._caller(impostor, holder)
                caller.request = replace(caller.request, account=f"9{account}" if kind == "unknown" else account)
                for _ in range(Rules.max_failures if kind == "locked" else 0):
                    attempts.begin(account, new_call_id())
                self._ring(caller)
                for name in ("rejected", "more"):
                    findings.setdefault(f'{kind} accounts, told "{self._text(name)}"', []).append(
                        self._told(caller, name)
                    )
        return dict(sorted(findings.items(), key=lambda finding: finding[0].split(", ", 1)[::-1]))

    def dialling(self) -> Findings:
        holder, impostor = next(self._pairs())
        guesses = []
        for number in range(2 * _DIALLER_RULES.failures_per_hour):
            caller = replace(self._caller(impostor, holder), say=lambda _: None, keys={Question.CODE: f"{number:08}#"})
            purpose = Purpose.ENROL if number % 4 == 3 else Purpose.VERIFY
            caller.request = replace(caller.request, purpose=purpose, account=f"9{number}", caller_id=f"555{number}")
            self._ring(caller)
            guesses.append(self._told(caller, "wait"))
        holders = [self._ring(self._caller(speaker, speaker)) for speaker in self._population.speakers]
        return {
            "guesses slowed": guesses,
            "alert raised": [any(entry.action == "alert" for entry in self._backend.store.audit.entries())],
            "holders verified meanwhile": _are(Reason.VOICE_MATCHED, holders),
        }

    def takeover(self) -> Findings:
        impostors = [self._enrol(impostor, self._population.account(holder)) for holder, impostor in self._pairs()]
        holders = [self._enrol(holder, self._population.account(holder)) for holder in self._population.speakers]
        return {
            "impostors enrolled": _are(Reason.VOICEPRINT_SAVED, impostors),
            "impostors held for an operator": _are(Reason.NEEDS_REVIEW, impostors),
            "holders held for an operator": _are(Reason.NEEDS_REVIEW, holders),
        }

    def watchlist(self) -> Findings:
        watchlist = self._backend.store.watchlist
        again, enrolments, innocent = [], [], []
        for victim, fraudster in self._pairs():
            words = Repertoire(fraudster.test, self._rng.spawn(1)[0])
            fraud = self._ring(replace(self._caller(fraudster, victim), say=words.say))
            if watchlist.mark(fraud.call_id, "fraud"):
                other = self._population.speakers[self._population.speakers.index(victim) - 1]
                again.append(self._ring(replace(self._caller(fraudster, other), say=words.say)))
                enrolments.append(self._enrol(fraudster, f"9{self._population.account(victim)}", fraudster.enrol))
                innocent.append(self._ring(self._caller(victim, victim)))
                watchlist.remove(fraud.call_id)
        return {
            "later calls flagged": _are(Reason.WATCHLISTED, again),
            "enrolments held for an operator": _are(Reason.NEEDS_REVIEW, enrolments),
            "their victims flagged": _are(Reason.WATCHLISTED, innocent),
        }

    def lineup(self) -> Findings:
        """Each call is made once, and its measurements are then screened against many lists."""
        speakers, store = self._population.speakers, self._backend.store
        frauds = {
            speaker: [self._ring(self._caller(speaker, speakers[n - 1], speaker.enrol)).call_id for _ in range(_MARKED)]
            for n, speaker in enumerate(speakers)
        }
        later = {
            speaker: [self._ring(self._caller(speaker, speaker)).call_id for _ in range(_LATER)] for speaker in speakers
        }
        findings: Findings = defaultdict(list)

        def screen(finding: str, callers: Sequence[Speaker], accepted: bool) -> None:
            for evidence in store.samples.evidence(call for each in callers for call in later[each]).values():
                findings[finding].append(watched_call(self._backend.verifier, store, evidence, accepted) is not None)

        def mark(call_ids: Sequence[str], label: str) -> None:
            for call_id in call_ids:
                store.watchlist.mark(call_id, label)

        for speaker, call_ids in frauds.items():
            for call_id in call_ids:
                if store.watchlist.mark(call_id, FRAUD):
                    for fate, accepted in _FATES.items():
                        screen(f"one call listed: its speaker {fate}", [speaker], accepted)
                        screen(f"one call listed: others of that sex {fate}", lookalikes(speaker, speakers), accepted)
                store.watchlist.mark(call_id, GENUINE)
        mark([call_id for call_ids in frauds.values() for call_id in call_ids], FRAUD)
        for speaker, call_ids in frauds.items():
            for label, who in ((GENUINE, "all but one speaker listed: that one"), (FRAUD, "all listed: each speaker")):
                mark(call_ids, label)
                for fate, accepted in _FATES.items():
                    screen(f"{who} {fate}", [speaker], accepted)
        return dict(findings)

    def _pairs(self) -> Iterator[tuple[Speaker, Speaker]]:
        for holder in self._population.speakers:
            others = lookalikes(holder, self._population.speakers)
            yield holder, others[self._rng.integers(len(others))]

    def _caller(self, speaker: Speaker, holder: Speaker, takes: Sequence[Take] = ()) -> Caller:
        return self._population.caller(
            speaker, holder, Repertoire(takes or speaker.test, self._rng), self._rng.spawn(1)[0]
        )

    def _enrol(self, speaker: Speaker, account: str, takes: Sequence[Take] = ()) -> Outcome:
        caller = self._caller(speaker, speaker, takes)
        caller.request = replace(caller.request, purpose=Purpose.ENROL, account=account, vouched=True)
        return self._ring(caller)

    def _ring(self, caller: Caller) -> Outcome:
        run_calls(self._backend, [caller])
        assert caller.outcome is not None
        return caller.outcome

    def _text(self, prompt: str) -> str:
        return self._backend.prompts.texts[prompt]

    def _told(self, caller: Caller, prompt: str) -> bool:
        return any(isinstance(action, Play) and action.text == self._text(prompt) for _, action in caller.transcript)


def _are(reason: Reason, outcomes: Sequence[Outcome]) -> list[bool]:
    return [outcome.reason is reason for outcome in outcomes]


def run_scenario(name: str, population: Population, verifier: Verifier, seed: int = 0) -> dict[str, dict[str, int]]:
    """Callers reuse words, so only the scenario about replays refuses them."""
    settings = CallSettings(enrol_takes=3, adapt=False, refuse_replays=name == "splicing")
    rules = _DIALLER_RULES if name == "dialling" else Rules(failures_per_hour=1_000_000_000)
    with scratch_backend(verifier, settings, rules=rules, prompts=population.prompts) as backend:
        population.enrol(backend)
        logging.disable(logging.WARNING)  # the alarms are expected, and are counted
        try:
            findings: Findings = getattr(Attacks(population, backend, seed), name)()
        finally:
            logging.disable(logging.NOTSET)
    return {finding: {"count": sum(cases), "of": len(cases)} for finding, cases in findings.items()}
