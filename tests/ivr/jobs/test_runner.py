"""What whole calls leave in the store."""

import math
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ivr.jobs.runner import JobRunner
from ivr.recordings.direct import verify_recording
from ivr.results import CallRequest
from ivr.session.actions import Question
from ivr.session.jobs import LONGEST_JOB, Conclude, Hear, SaveEnrolment
from ivr.store import Role
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire
from tests.attempts import begin
from tests.whole_calls import enrolled, speakers_in, turns
from verifier.engine import Verifier
from verifier.types import DIGITS, Take


@pytest.fixture
def harness(verifier):
    with enrolled(verifier, speakers_in(SYNTHETIC_WORDS), lockouts=True, adapt=True) as harness:
        yield harness


def hanging_up(speaker, after):
    words, turns = Repertoire(speaker.enrol, np.random.default_rng(0)), iter(range(after))
    return lambda digits: None if next(turns, None) is None else words.say(digits)


def with_code(caller, code):
    caller.request = replace(caller.request, vouched=False)
    caller.keys[Question.CODE] = code + "#"
    return caller


def test_a_code_enrols_once(harness):
    john, cori = harness.speakers
    store = harness.backend.store
    code = store.codes.issue("77").digits
    assert harness.ring(with_code(harness.enroller(cori, "77"), code)) == "enrolled"
    assert Counter("".join(take.digits for take in store.voices.speech("77")[0])) == Counter(DIGITS * 5)
    assert "thirty days" in store.voices.consent("77").wording
    assert harness.ring(with_code(harness.enroller(john, "77"), code)) == "rejected"
    assert harness.ring(harness.caller(cori, request=CallRequest("again", account="77"))) == "verified"


def test_a_dropped_enrolment_leaves_the_earlier_voice_and_the_code(harness, verifier):
    john, cori = harness.speakers
    store, account = harness.backend.store, harness.population.account(john)
    before, code = store.voices.load(account, verifier), store.codes.issue(account).digits
    assert harness.ring(with_code(harness.enroller(cori, account, say=hanging_up(cori, 8)), code)) == "no-input"
    assert store.voices.load(account, verifier).enrolment_id == before.enrolment_id
    assert store.codes.check(account, code)
    assert harness.ring(harness.caller(john)) == "verified"


def test_a_dropped_first_enrolment_leaves_no_account(harness):
    john = harness.speakers[0]
    assert harness.ring(harness.enroller(john, "77", say=hanging_up(john, 8))) == "no-input"
    assert "77" not in [account.name for account in harness.backend.store.accounts.all()]


def test_hanging_up_counts_towards_a_lock_and_success_clears_the_count(harness):
    john = harness.speakers[0]
    for _ in range(4):
        harness.ring(harness.caller(john, say=hanging_up(john, 0)))
    assert harness.ring(harness.caller(john)) == "verified"
    assert [harness.ring(harness.caller(john, say=hanging_up(john, 0))) for _ in range(5)] == ["no-input"] * 5
    assert harness.ring(harness.caller(john)) == "locked"


def test_a_call_leaves_evidence_that_any_voiceprint_can_score(harness, verifier):
    john, cori = harness.speakers
    store, account = harness.backend.store, harness.population.account(john)
    for caller in (harness.caller(cori, john), harness.caller(cori, john, say=hanging_up(cori, 4))):
        harness.ring(caller)
        [record] = [record for record in store.calls.of(account) if record.call_id == caller.request.call_id]
        assert (record.result, record.reason) == (caller.outcome.result, caller.outcome.reason)
        voices = [store.voices.load(harness.population.account(speaker), verifier) for speaker in (john, cori)]
        as_john, as_cori = (verifier.score(voice.voiceprint, record.evidence) for voice in voices)
        assert as_john < 0 < as_cori


def test_a_calls_record_explains_each_digit(harness):
    caller = harness.caller(harness.speakers[0])
    assert harness.ring(caller, group_size=2) == "verified"
    details = harness.backend.store.calls.get(caller.request.call_id).details
    assert details["score"] == caller.outcome.score
    assert [turn["prompt"] for turn in details["turns"]] == [turn.prompt for turn in turns(caller)]
    for turn in (turn for turn in details["turns"] if turn["check"] == "match"):
        assert [word["digit"] for word in turn["words"]] == list(turn["heard"])
        assert all(word["start"] < word["end"] and word["score"] > -10 for word in turn["words"])
        assert turn["quality"]["signal_to_noise"] > 15
        assert 0 < len(turn["frame_scores"]) <= sum(state >= 0 for state in turn["states"])


def test_only_the_holders_words_are_kept_for_adaptation(harness):
    john, cori = harness.speakers
    voices, account = harness.backend.store.voices, harness.population.account(john)
    assert harness.ring(harness.caller(cori, john)) == "rejected"
    assert voices.speech(account)[1] == []
    assert harness.ring(harness.caller(john)) == "verified"
    assert len(voices.speech(account)[1]) == 6


def test_real_callers_enrol_in_under_two_minutes(corpus, verifier):
    with enrolled(verifier, speakers_in(corpus / "dev" / "words.csv")[::4]) as harness:
        callers = []
        for speaker in harness.speakers:
            code = harness.backend.store.codes.issue(speaker.name).digits
            callers.append(with_code(harness.enroller(speaker, speaker.name), code))
            assert harness.ring(callers[-1]) == "enrolled"
    assert np.median([caller.elapsed for caller in callers]) < 120


def pressing_zero(caller, after):
    """In place of the answer that follows that many."""
    say, exchange, asked = caller.say, caller.exchange, []

    def pressing(received):
        pcm, key = exchange(received)
        return pcm, "0" if len(asked) > after else key

    caller.say = lambda digits: asked.append(digits) or say(digits)
    caller.exchange = pressing
    return caller, asked


@pytest.mark.parametrize("after", [0, 3])
def test_asking_for_a_person_neither_counts_nor_brings_new_digits(harness, after):
    john = harness.speakers[0]
    prompts = set()
    for seed in range(6):
        caller, asked = pressing_zero(harness.caller(john, seed=seed), after)
        assert harness.ring(caller) == "operator"
        prompts.add("".join(asked))
    assert harness.backend.store.accounts.get(harness.population.account(john)).failures == 0
    assert harness.ring(caller := harness.caller(john, seed=9)) == "verified"
    assert prompts == {"".join(turn.prompt for turn in turns(caller))[: after + 1]}


def test_asking_for_a_person_after_the_voice_was_scored_counts(harness, monkeypatch):
    john = harness.speakers[0]
    monkeypatch.setattr(Verifier, "score", lambda *_: 0.0)
    assert harness.ring(pressing_zero(harness.caller(john), 7)[0]) == "operator"
    assert harness.backend.store.accounts.get(harness.population.account(john)).failures == 1


@pytest.mark.parametrize("score", [math.nan, math.inf])
def test_a_score_that_is_not_finite_never_verifies(harness, monkeypatch, score):
    monkeypatch.setattr(Verifier, "score", lambda *_: score)
    assert harness.ring(caller := harness.caller(harness.speakers[0])) == "rejected"
    assert (caller.outcome.reason, caller.outcome.score) == ("voice-differs", None)


def test_an_accept_that_is_not_confident_teaches_nothing(harness, monkeypatch):
    john = harness.speakers[0]
    assert harness.ring(harness.caller(john), adapt=False) == "verified"
    monkeypatch.setattr(Verifier, "is_confident", lambda *_: False)
    assert harness.ring(harness.caller(john, seed=1)) == "verified"
    assert harness.backend.store.voices.speech(harness.population.account(john))[1] == []


def test_a_call_to_a_locked_account_gives_no_score(harness):
    john = harness.speakers[0]
    for _ in range(5):
        begin(harness.backend.store, harness.population.account(john))
    assert harness.ring(caller := harness.caller(john)) == "locked"
    assert caller.outcome.score is None


def at_the_first_digit(caller, act):
    say, acts = caller.say, [act]

    def saying(digits):
        while acts:
            acts.pop()()
        return say(digits)

    caller.say = saying
    return caller


def test_erasure_in_mid_attempt_ends_a_call_and_a_recording_alike(harness, verifier, monkeypatch):
    (john, cori), store = harness.speakers, harness.backend.store
    caller = at_the_first_digit(harness.caller(john), lambda: store.accounts.erase(harness.population.account(john)))
    assert (harness.ring(caller), caller.outcome.reason) == ("rejected", "not-enrolled")
    hear, account = Verifier.hear, harness.population.account(cori)
    monkeypatch.setattr(Verifier, "hear", lambda *args: store.accounts.erase(account) or hear(*args))
    take = Take(Repertoire(cori.test, np.random.default_rng(0)).say("135792"), "135792")
    verdict = verify_recording(verifier, store, account, take, harness.backend.settings)
    assert (verdict.decision, store.calls.get(verdict.call_id).reason) == ("not-enrolled", "not-enrolled")


def test_an_account_that_is_erased_during_its_vouched_enrolment_stays_erased(harness):
    john, store = harness.speakers[0], harness.backend.store
    account = harness.population.account(john)
    caller = at_the_first_digit(harness.enroller(john, account), lambda: store.accounts.erase(account))
    assert (harness.ring(caller), caller.outcome.reason) == ("rejected", "not-enrolled")
    assert store.accounts.id_of(account) is None


def test_a_token_that_is_revoked_during_its_test_call_enrols_nobody(harness):
    store = harness.backend.store
    store.tokens.issue("phone", Role.ADMINISTRATOR)
    caller = at_the_first_digit(harness.enroller(harness.speakers[0], "77"), lambda: store.tokens.revoke("phone"))
    caller.request = replace(caller.request, placed_by=store.tokens.all()[0].credential)
    assert (harness.ring(caller), caller.outcome.reason) == ("rejected", "rights-lost")
    assert store.accounts.id_of("77") is None


def test_an_enrolment_is_not_saved_once_its_session_may_have_given_up(harness, monkeypatch):
    run = JobRunner.run

    def late(runner, job):
        return run(runner, job, time.monotonic() - (LONGEST_JOB if isinstance(job, SaveEnrolment) else 0))

    monkeypatch.setattr(JobRunner, "run", late)
    assert harness.ring(caller := harness.enroller(harness.speakers[0], "77")) == "error"
    assert harness.backend.store.accounts.id_of("77") is None
    assert harness.backend.store.calls.get(caller.request.call_id).result == "error"


@pytest.mark.parametrize("lost_before", [Hear, Conclude, SaveEnrolment])
def test_a_call_outlives_the_process_that_held_its_audio(harness, monkeypatch, lost_before):
    john, run, losses = harness.speakers[0], JobRunner.run, [1]

    def forgetful(runner, job):
        if isinstance(job, lost_before) and getattr(job, "number", 3) == 3 and losses and losses.pop():
            runner._calls.clear()
        return run(runner, job)

    monkeypatch.setattr(JobRunner, "run", forgetful)
    caller = harness.enroller(john, "77") if lost_before is SaveEnrolment else harness.caller(john)
    assert harness.ring(caller) in ("verified", "enrolled")
    assert not losses
    assert len(harness.backend.store.calls.get(caller.request.call_id).details["turns"]) == len(turns(caller))
