"""A study of the installation's own calls. Impostors' scores come from scoring callers against other accounts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np
from scipy import special

from ivr.admin.tuning import CALLS
from ivr.admin.tuning.study import ChangedCall, ImpostorTrials, ScoredAttempts, Study, numbered, path_of
from ivr.results import Reason
from ivr.store import Store
from ivr.store.samples import SampledCall
from ivr.store.watchlist import FRAUD, GENUINE
from verifier.calibration import LOOKS, Calibration
from verifier.decision import MOST_DIGITS, Decision, OperatingPoint
from verifier.engine import Verifier

_MOST_CALLS = {None: 1000, GENUINE: 300, FRAUD: 200}  # by label
_MOST_ACCOUNTS = 2000
_MOST_PROBES, _PROBES_OF_ONE_CALLER = 400, 5
_MOST_TRIALS = 40_000
_ACCOUNTS_AT_ONCE = 20  # which share their callers, since a matrix of scores is far quicker than each alone

OFTEN_REJECTED, EASILY_IMITATED = "often-rejected", "easily-imitated"
_MOST_OF_A_KIND = 200
_FEWEST_REJECTIONS = 3
_LEAST_SHARE_REJECTED = 1 / 3
_CLOSE = 0.01  # the share of impostors who come close to a usual voice
_BY_CHANCE = 0.005


@dataclass(frozen=True)
class CrossScores:
    impostors: ImpostorTrials
    account_ids: list[str]  # by the number that `impostors` gives each


def study_own_calls(store: Store, verifier: Verifier) -> Study:
    calls = sample_calls(store, verifier)
    return study_calls(store, verifier, calls, cross_score(store, verifier, calls).impostors)


def sample_calls(store: Store, verifier: Verifier) -> list[SampledCall]:
    """A sample of the calls that this model scored, newest first."""
    sampled = [each for label, limit in _MOST_CALLS.items() for each in store.samples.calls(label, limit)]
    scored = [
        each
        for each in sampled
        if each.call.details.get("score") is not None and each.call.details["model"] == verifier.model_id
    ]
    return sorted(scored, key=lambda each: each.call.ended_at or 0, reverse=True)


def cross_score(store: Store, verifier: Verifier, calls: Sequence[SampledCall]) -> CrossScores:
    chosen = {call.call.call_id: call.account_id for call in _probes(calls)}
    measured = store.samples.evidence(chosen)
    probes = [(account_id, measured[call_id]) for call_id, account_id in chosen.items() if call_id in measured]
    accounts = list(dict.fromkeys([*(call.account_id for call in calls), *store.samples.last_used(_MOST_ACCOUNTS)]))
    numbers = {account_id: number for number, account_id in enumerate(accounts)}
    accounts = accounts[:_MOST_ACCOUNTS] if probes else []
    scores, trials = [], []
    for first in range(0, len(accounts), _ACCOUNTS_AT_ONCE):
        stored = store.samples.voiceprints(accounts[first : first + _ACCOUNTS_AT_ONCE])
        voiceprints = {each: voice for each, voice in stored.items() if voice.model_id == verifier.model_id}
        callers = Random(accounts[first]).sample(probes, min(len(probes), _MOST_TRIALS // len(accounts)))
        matrix = verifier.scores([*voiceprints.values()], [evidence for _, evidence in callers])
        for account_id, row in zip(voiceprints, matrix.tolist(), strict=True):
            for (caller, evidence), score in zip(callers, row, strict=True):
                if caller != account_id:
                    scores.append(score)
                    trials.append((int(evidence.arrays["digits"]), numbers[account_id], numbers[caller]))
    return CrossScores(ImpostorTrials(np.array(scores), *np.array(trials, np.int64).reshape(-1, 3).T), accounts)


def study_calls(store: Store, verifier: Verifier, calls: Sequence[SampledCall], impostors: ImpostorTrials) -> Study:
    details = [each.call.details for each in calls]
    attempts = ScoredAttempts(
        np.array([path_of(d.get("looks") or [(d["digits"], d["score"])]) for d in details]).reshape(-1, len(LOOKS)),
        # Only on a call can more digits be asked for.
        np.array([d["digits"] if d["source"] == "call" else MOST_DIGITS for d in details], np.int64),
        numbered([each.account_id for each in calls]),
        np.array([each.weight for each in calls]),
    )
    is_genuine = np.array([_is_genuine(each) for each in calls], bool)
    is_fraud = np.array([each.call.label == FRAUD for each in calls], bool)
    described = [_describe(each) for each in calls]
    calibration = verifier.model.calibration
    return Study(CALLS, calibration, attempts, is_genuine, is_fraud, impostors, described, store.samples.names)


def _is_genuine(sampled: SampledCall) -> bool:
    call = sampled.call
    return call.label == GENUINE or (call.label is None and call.reason == Reason.VOICE_MATCHED)


def _probes(calls: Sequence[SampledCall]) -> list[SampledCall]:
    """The calls to score as impostors, from as many callers as can be had. A refused one may be another holder's."""
    seen: Counter[str] = Counter()
    ranked = []
    for call in filter(_is_genuine, calls):
        seen[call.account_id] += 1
        ranked.append((seen[call.account_id], call))
    ranked.sort(key=lambda pair: pair[0])
    return [call for rank, call in ranked[:_MOST_PROBES] if rank <= _PROBES_OF_ONE_CALLER]


def _describe(sampled: SampledCall) -> ChangedCall:
    call, details = sampled.call, sampled.call.details
    # A call that was stopped for another reason is judged here by its voice alone.
    passed = call.reason != Reason.VOICE_DIFFERS and details["score"] >= (details.get("threshold") or np.inf)
    was = Decision.ACCEPT if passed or call.reason == Reason.VOICE_MATCHED else Decision.REJECT
    policy = details.get("policy")
    return ChangedCall(call.call_id, sampled.account_id, call.ended_at, details["score"], call.label, policy, was, was)


@dataclass(frozen=True)
class Concern:
    """An account that stands out."""

    account: str = field(repr=False)  # its id, until `Tuner.concerns` names it
    kind: str
    count: int
    of: int
    text: str


def often_rejected(store: Store) -> list[Concern]:
    found = []
    for account_id, (refused, accepted) in store.samples.rejections(_FEWEST_REJECTIONS).items():
        if refused >= _LEAST_SHARE_REJECTED * (calls := refused + accepted):
            text = f"The voice was refused in {refused} of {calls} calls. Enrol the holder again, or look for fraud."
            found.append(Concern(account_id, OFTEN_REJECTED, refused, calls, text))
    return _worst(found)


def easily_imitated(cross: CrossScores, calibration: Calibration) -> list[Concern]:
    """The accounts that unusually many other callers come close to. Each caller counts once for each account."""
    trials = cross.impostors
    firsts = np.unique([trials.accounts, trials.speakers], axis=1, return_index=True)[1]
    callers = np.bincount(trials.accounts[firsts])
    is_close = trials.accepted(calibration, OperatingPoint(_CLOSE))[firsts]
    close = np.bincount(trials.accounts[firsts], is_close).astype(int)
    found = []
    for number in np.flatnonzero((close > 1) & (special.bdtrc(close - 1, callers, _CLOSE) < _BY_CHANCE)):
        count, of = int(close[number]), int(callers[number])
        text = f"{count} of {of} other callers come close to this voice; 1 in 100 is usual. Give it a stricter policy."
        found.append(Concern(cross.account_ids[number], EASILY_IMITATED, count, of, text))
    return _worst(found)


def _worst(concerns: list[Concern]) -> list[Concern]:
    return sorted(concerns, key=lambda concern: -(concern.count**2) / concern.of)[:_MOST_OF_A_KIND]
