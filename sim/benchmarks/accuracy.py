"""Error rates on speakers that the scoring system has not heard, on freshly drawn lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim.benchmarks.peer import ScoringCommand
from verifier.audio import Samples
from verifier.decision import Decision, OperatingPoint
from verifier.engine import Verifier
from verifier.metrics import Floats, ScoreSet
from verifier.progress import progress
from verifier.training.corpus import Utterance, digit_speech, held_out, source_of, word_count
from verifier.training.recogniser import check_words
from verifier.training.rehearsal import (
    RehearsedCaller,
    Trainer,
    Trials,
    look_at,
    rehearse,
    score_callers,
    split_speakers,
)

LOOKS = range(1, 13)
ATTEMPT = 6  # digits
NEW = "new callers"
_FEWEST_WORDS = 30
_FOLDS = 3
_SMALL_SOURCE = 12  # speakers; fewer make two folds, so that each still has impostors
_FALSE_ACCEPT_RATES = (0.01, 0.001)
LINES = {"same-line": False, "other-line": True}


@dataclass(frozen=True, eq=False)
class Measured:
    """Trials by group of speakers. Ours are calibrated and have a look after each digit; the peer's have one."""

    ours: dict[str, list[Trials]]
    peers: dict[str, list[Trials]]


def sex_of(speaker: str) -> str:
    """From the first letter of the name, after any source."""
    return speaker.removeprefix(f"{source_of(speaker)}-")[:1]


def measure(
    verifier: Verifier,
    trainer: Trainer,
    known: Sequence[Utterance],
    new: Sequence[Utterance],
    noises: Sequence[Samples],
    calls: int,
    seed: int,
    peer: ScoringCommand | None,
) -> Measured:
    """`known` speakers are left out of training in turn. `new` ones meet the verifier as it is."""
    rng = np.random.default_rng(seed)
    model = verifier.model

    def stage(utterances: Sequence[Utterance]) -> dict[str, RehearsedCaller]:
        speech = {name: own for name, own in digit_speech(utterances).items() if word_count(own) >= _FEWEST_WORDS}
        return rehearse(speech, model.recogniser, noises, rng, calls, LOOKS[-1])

    def unheard(names: Iterable[str], without: frozenset[str]) -> Iterator[Trials]:
        return score_callers(trainer.fit(without), {name: callers[name] for name in sorted(names)}, LOOKS)

    callers, strangers = stage(known), stage(new)
    ours = {NEW: list(score_callers(model.system, strangers, LOOKS))} if strangers else {}
    for source in sorted(set(map(source_of, callers))):
        names = [name for name in callers if source_of(name) == source]
        if len(names) < 4:
            continue
        groups = split_speakers(names, 2 if len(names) < _SMALL_SOURCE else _FOLDS, rng)
        ours[source or "training callers"] = [
            each for group in progress(groups, "folds") for each in unheard(group, group)
        ]
        everyone = frozenset(each.speaker for each in known if each.source == source)
        if len(names) < _SMALL_SOURCE and 2 * len(names) < len(callers):
            ours[f"{source}, whole source unheard"] = list(unheard(names, everyone))
    for group, trials in ours.items():
        ours[group] = [replace(t, scores=model.calibration.ratio(t.scores, LOOKS)) for t in _of_one_sex(trials)]
    if peer is None:
        return Measured(ours, {})
    theirs = iter(peer.rescore(callers | strangers, [each for own in ours.values() for each in own], ATTEMPT))
    return Measured(ours, {group: [next(theirs) for _ in own] for group, own in ours.items()})


def summarise(measured: Measured, verifier: Verifier) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for group, trials in measured.ours.items():
        for name, chosen in _by_sex(group, trials):
            peers = [each for each, wanted in zip(measured.peers.get(group, ()), chosen, strict=False) if wanted]
            summary[name] = _figures(
                [each for each, wanted in zip(trials, chosen, strict=True) if wanted], peers, verifier
            )
    return summary


def check_digits(verifier: Verifier, known: Sequence[Utterance], new: Sequence[Utterance]) -> dict[str, Any]:
    """Only speakers whom the recogniser never heard, provided that `known` is what it was trained from."""
    unheard = held_out(known)
    groups = defaultdict(list)
    for utterance in known:
        if utterance.speaker in unheard:
            groups[utterance.source or "held out"].append(utterance)
    by_sex = _names_tell_sex(each.speaker for each in new)
    for utterance in new:
        groups[f"{NEW} ({sex_of(utterance.speaker)})" if by_sex else NEW].append(utterance)
    return {group: check_words(verifier.model.recogniser, own) for group, own in sorted(groups.items())}


def _names_tell_sex(speakers: Iterable[str]) -> bool:
    return set(map(sex_of, speakers)) == {"f", "m"}


def _of_one_sex(trials: Sequence[Trials]) -> list[Trials]:
    tell = _names_tell_sex(each.speaker for each in trials)
    return [each for each in trials if not tell or sex_of(each.account) == sex_of(each.speaker)]


def _by_sex(group: str, trials: Sequence[Trials]) -> Iterator[tuple[str, list[bool]]]:
    yield group, [True] * len(trials)
    if _names_tell_sex(each.speaker for each in trials):
        yield from ((f"{group} ({sex})", [sex_of(each.speaker) == sex for each in trials]) for sex in "fm")


def _figures(trials: Sequence[Trials], peers: Sequence[Trials], verifier: Verifier) -> dict[str, Any]:
    attempts = look_at(trials, LOOKS.index(ATTEMPT))
    figures: dict[str, Any] = {"speakers": len({each.speaker for each in trials})}
    if not attempts.has_both_kinds:
        return figures
    return figures | {
        "eer": {line: _eer(look_at(trials, LOOKS.index(ATTEMPT), other)) for line, other in LINES.items()},
        "peer_eer": {line: _eer(look_at(peers, 0, other)) for line, other in LINES.items() if peers},
        "cllr": attempts.cllr(),
        "impostor_mean": float(attempts.scores[~attempts.genuine].mean()),
        "eer_by_digits": {n: look_at(trials, look, True).equal_error_rate() for look, n in enumerate(LOOKS)},
        "calls": {rate: _whole_calls(trials, verifier, OperatingPoint(rate)) for rate in _FALSE_ACCEPT_RATES},
    }


def _eer(scores: ScoreSet) -> tuple[float, float, float]:
    return scores.equal_error_rate(), *scores.interval(scores.equal_error_rate)


def _whole_calls(trials: Sequence[Trials], verifier: Verifier, point: OperatingPoint) -> dict[str, Any]:
    """The share of calls accepted, with every "ask for more" taken up, and its interval."""

    def is_accepted(ratios: Floats) -> bool:
        decisions = (verifier.decide(ratio, digits, point) for ratio, digits in zip(ratios, LOOKS, strict=True))
        return next(each for each in decisions if each is not Decision.UNSURE) is Decision.ACCEPT

    calls = look_at([replace(each, scores=np.array([[is_accepted(r)] for r in each.scores])) for each in trials], 0)

    def accepted(side: Any) -> tuple[float, float, float]:
        interval = calls.interval(lambda weights: float(np.average(calls.scores[side], weights=weights[side])))
        return float(calls.scores[side].mean()), *interval

    return {"genuine": accepted(calls.genuine), "impostor": accepted(~calls.genuine)}
