"""What whole calls leave in the store."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ivr.actions import Question
from ivr.results import CallRequest
from sim.speakers import SYNTHETIC_WORDS, Repertoire
from tests.whole_calls import enrolled, speakers_in, turns
from verifier.answer import DIGITS


@pytest.fixture
def exchange(verifier):
    with enrolled(verifier, speakers_in(SYNTHETIC_WORDS), lockouts=True, adapt=True) as exchange:
        yield exchange


def hanging_up(speaker, after):
    words, turns = Repertoire(speaker.enrol, np.random.default_rng(0)), iter(range(after))
    return lambda digits: None if next(turns, None) is None else words.say(digits)


def with_code(caller, code):
    caller.request = replace(caller.request, vouched=False)
    caller.keys[Question.CODE] = code + "#"
    return caller


def test_a_code_enrols_once(exchange):
    john, cori = exchange.speakers
    store = exchange.stage.store
    code = store.codes.issue("77").digits
    assert exchange.ring(with_code(exchange.enroller(cori, "77"), code)) == "enrolled"
    assert Counter("".join(take.digits for take in store.voices.speech("77")[0])) == Counter(DIGITS * 5)
    assert "thirty days" in store.voices.consent("77").wording
    assert exchange.ring(with_code(exchange.enroller(john, "77"), code)) == "rejected"
    assert exchange.ring(exchange.caller(cori, request=CallRequest("again", account="77"))) == "verified"


def test_a_dropped_enrolment_leaves_the_earlier_voice_and_the_code(exchange, verifier):
    john, cori = exchange.speakers
    store, account = exchange.stage.store, exchange.cast.account(john)
    before, code = store.voices.load(account, verifier), store.codes.issue(account).digits
    assert exchange.ring(with_code(exchange.enroller(cori, account, say=hanging_up(cori, 8)), code)) == "no-input"
    assert store.voices.load(account, verifier).enrolment_id == before.enrolment_id
    assert store.codes.check(account, code)
    assert exchange.ring(exchange.caller(john)) == "verified"


def test_a_dropped_first_enrolment_leaves_no_account(exchange):
    john = exchange.speakers[0]
    assert exchange.ring(exchange.enroller(john, "77", say=hanging_up(john, 8))) == "no-input"
    assert "77" not in [account.name for account in exchange.stage.store.accounts.all()]


def test_hanging_up_counts_towards_a_lock_and_success_clears_the_count(exchange):
    john = exchange.speakers[0]
    for _ in range(4):
        exchange.ring(exchange.caller(john, say=hanging_up(john, 0)))
    assert exchange.ring(exchange.caller(john)) == "verified"
    assert [exchange.ring(exchange.caller(john, say=hanging_up(john, 0))) for _ in range(5)] == ["no-input"] * 5
    assert exchange.ring(exchange.caller(john)) == "locked"


def test_a_call_leaves_evidence_that_any_voiceprint_can_score(exchange, verifier):
    john, cori = exchange.speakers
    store, account = exchange.stage.store, exchange.cast.account(john)
    for caller in (exchange.caller(cori, john), exchange.caller(cori, john, say=hanging_up(cori, 4))):
        exchange.ring(caller)
        [record] = [record for record in store.calls.of(account) if record.call_id == caller.request.call_id]
        assert (record.result, record.reason) == (caller.outcome.result, caller.outcome.reason)
        voices = [store.voices.load(exchange.cast.account(speaker), verifier) for speaker in (john, cori)]
        as_john, as_cori = (verifier.score(voice.voiceprint, record.evidence) for voice in voices)
        assert as_john < 0 < as_cori


def test_a_calls_record_explains_each_digit(exchange):
    caller = exchange.caller(exchange.speakers[0])
    assert exchange.ring(caller, group_size=2) == "verified"
    details = exchange.stage.store.calls.get(caller.request.call_id).details
    assert details["score"] == caller.outcome.score
    assert [turn["prompt"] for turn in details["turns"]] == [turn.prompt for turn in turns(caller)]
    for turn in (turn for turn in details["turns"] if turn["check"] == "match"):
        assert [word["digit"] for word in turn["words"]] == list(turn["heard"])
        assert all(word["start"] < word["end"] and word["score"] > -10 for word in turn["words"])
        assert turn["quality"]["signal_to_noise"] > 15
        assert 0 < len(turn["frame_scores"]) <= sum(state >= 0 for state in turn["states"])


def test_only_the_holders_words_are_kept_for_adaptation(exchange):
    john, cori = exchange.speakers
    voices, account = exchange.stage.store.voices, exchange.cast.account(john)
    assert exchange.ring(exchange.caller(cori, john)) == "rejected"
    assert voices.speech(account)[1] == []
    assert exchange.ring(exchange.caller(john)) == "verified"
    assert len(voices.speech(account)[1]) == 6


def test_real_callers_enrol_in_under_two_minutes(corpus, verifier):
    with enrolled(verifier, speakers_in(corpus / "dev" / "words.csv")[::4]) as exchange:
        callers = []
        for speaker in exchange.speakers:
            code = exchange.stage.store.codes.issue(speaker.name).digits
            callers.append(with_code(exchange.enroller(speaker, speaker.name), code))
            assert exchange.ring(callers[-1]) == "enrolled"
    assert np.median([caller.elapsed for caller in callers]) < 120
