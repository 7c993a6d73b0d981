from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from ivr.audio import FRAME, SILENCE
from ivr.results import CallRequest, Outcome, Reason
from ivr.session.actions import Decided, Finish, Heard, Play, RunJob, Scored, SpeechEnded, StopPlaying
from ivr.session.events import Audio, HungUp, JobDone, Tick
from ivr.session.jobs import BeginAttempt, Conclude, Hear, Resend, WindUp
from ivr.settings import CallSettings
from ivr.store import Standing
from tests.scripted_session import ScriptedCall, answer, begun, look, prompts, wrong_answer
from verifier.decision import Decision
from verifier.types import Check

VERIFIED = ("verified", "voice-matched")


def test_six_digits_and_a_passing_score_verify():
    call = ScriptedCall()
    call.answer_every_prompt()
    assert call.outcome == Outcome("verified", "voice-matched", "id", "42", digits=6, score=1.0)
    assert [len(prompt) for prompt in call.asked()] == [1] * 6
    assert call.of(Decided) == [Decided(call.outcome)]
    assert call.actions[-1] == Finish(call.outcome)
    assert call.session.handle(Tick(), call.now + 1) == []


def test_digits_are_unpredictable_and_none_follows_itself():
    calls = [ScriptedCall() for _ in range(12)]
    for call in calls:
        call.answer_every_prompt()
        assert all(one != other for one, other in pairwise(call.asked()))
    assert len({tuple(call.asked()) for call in calls}) >= 10


def test_an_unsure_score_asks_for_more_up_to_twelve():
    call = ScriptedCall(Score=look(Decision.UNSURE))
    assert call.answer_every_prompt() == ("rejected", "voice-differs")
    assert (len(call.asked()), call.said("more")) == (12, 1)


def test_groups_stop_at_the_least_and_the_most_digits():
    call = ScriptedCall(settings=CallSettings(group_size=4), Score=look(Decision.UNSURE))
    call.answer_every_prompt()
    assert [len(prompt) for prompt in call.asked()] == [4, 2, 4, 2]


def test_the_budget_of_retries_is_for_the_whole_call():
    turns = iter(range(100))
    call = ScriptedCall(Hear=lambda job: wrong_answer(job) if next(turns) % 2 else answer(job.prompt))
    assert call.answer_every_prompt() == ("rejected", "wrong-digits")
    assert (len(call.asked()), call.outcome.digits) == (10, 5)
    assert not call.of(Scored)


def test_extra_digits_fail_the_turn():
    call = ScriptedCall(Hear=lambda job: answer(job.prompt + "3", Check.WRONG))
    assert call.answer_every_prompt() == ("rejected", "wrong-digits")


def test_timeouts_fire_by_the_clock_when_no_audio_arrives():
    call = ScriptedCall()
    assert call.ending() == ("no-input", "no-speech")
    assert (len(call.asked()), call.said("not-heard")) == (5, 4)
    assert call.now < 45


def test_an_attempt_counts_from_its_first_digit():
    early, late = ScriptedCall(), ScriptedCall()
    early.wait(1)
    late.wait_for_digits()
    for call in (early, late):
        call.send(HungUp())
        assert (call.outcome.result, call.outcome.reason) == ("no-input", "hung-up")
        assert len(call.jobs(Conclude)) == 1
    assert not early.jobs(BeginAttempt)
    assert late.actions.index(RunJob(*late.jobs(BeginAttempt))) < late.actions.index(late.of(Play)[-1])


def overheard(call):
    """The words and when they began, with each digit as "digit"."""
    return [(round(at, 1), play.asks or play.text) for at, play in call.plays]


@pytest.mark.parametrize("decision", [Decision.REJECT, Decision.UNSURE, Decision.ACCEPT])
@pytest.mark.parametrize(
    ("standing", "ending"),
    [(Standing.NOT_ENROLLED, ("rejected", "not-enrolled")), (Standing.LOCKED, ("locked", "too-many-failures"))],
)
def test_an_unknown_or_locked_account_sounds_like_an_impostors_call(standing, ending, decision):
    other = ScriptedCall(rng=Random(1), BeginAttempt=begun(standing), Score=look(decision))
    impostor = ScriptedCall(rng=Random(1), Score=look(Decision.REJECT if decision == "reject" else Decision.UNSURE))
    assert other.answer_every_prompt() == ending
    assert impostor.answer_every_prompt() == ("rejected", "voice-differs")
    assert overheard(other) == overheard(impostor)
    assert not other.of(Scored)


@pytest.mark.parametrize("job", ["BeginAttempt", "Conclude"])
def test_the_time_that_the_store_takes_cannot_be_heard(job):
    quick = ScriptedCall(rng=Random(1), Score=look(Decision.REJECT))
    slow = ScriptedCall(rng=Random(1), Score=look(Decision.REJECT))
    result = slow.script[job]
    slow.script[job] = lambda each: slow.wait(0.2) or (result and result(each))
    assert quick.answer_every_prompt() == slow.answer_every_prompt()
    assert [at for at, _ in quick.plays] == pytest.approx([at for at, _ in slow.plays], abs=0.11)


def test_silence_ends_alike_whatever_the_account():
    assert {ScriptedCall(BeginAttempt=begun(standing)).ending() for standing in Standing} == {("no-input", "no-speech")}


def test_with_no_account_to_be_a_decoy_some_callers_are_still_asked_for_more():
    calls = [ScriptedCall(rng=Random(seed), BeginAttempt=begun(Standing.NOT_ENROLLED, None)) for seed in range(25)]
    assert {call.answer_every_prompt() for call in calls} == {("rejected", "not-enrolled")}
    assert {len(call.asked()) for call in calls} == {6, 12}


@pytest.mark.parametrize(
    ("flag", "refuse", "ending"),
    [
        (Reason.REPLAYED, True, ("rejected", "replayed")),
        (Reason.REPLAYED, False, VERIFIED),
        (Reason.WATCHLISTED, False, ("rejected", "watchlisted")),
    ],
)
def test_a_passing_score_does_not_excuse_a_flag(flag, refuse, ending):
    assert ScriptedCall(settings=CallSettings(refuse_replays=refuse), flag=flag).answer_every_prompt() == ending


def test_a_slowed_call_cannot_key_its_way_past_the_wait_and_is_then_served():
    call = ScriptedCall(CallRequest("id"), Admit=25)
    call.press("99#")
    call.wait(24.5)
    assert (call.said("wait"), call.said("ask-account")) == (3, 0)
    call.wait(1)
    call.press("42#")
    assert call.answer_every_prompt() == VERIFIED
    assert call.outcome.account == "42"


@pytest.mark.parametrize("job", ["Admit", "BeginAttempt", "Hear", "Conclude"])
@pytest.mark.parametrize(("result", "reason"), [(OSError("disk full"), "fault"), (NotImplemented, "timed-out")])
def test_a_job_that_fails_or_hangs_leaves_the_caller_unverified_and_is_recorded_later(job, result, reason):
    call = ScriptedCall(**{job: result})
    assert call.answer_every_prompt() == ("error", reason)
    assert [each.unrecorded.ending for each in call.jobs(WindUp)] == [("error", reason)]


@pytest.mark.parametrize("result", [OSError("disk full"), NotImplemented])
def test_winding_up_neither_delays_nor_changes_the_verdict(result):
    call, usual = ScriptedCall(rng=Random(1), WindUp=result), ScriptedCall(rng=Random(1))
    assert call.answer_every_prompt() == usual.answer_every_prompt() == VERIFIED
    assert call.now == usual.now
    assert call.actions.index(call.of(Decided)[0]) < call.actions.index(call.of(RunJob)[-1])


def test_a_call_that_the_server_ends_is_its_fault():
    call = ScriptedCall()
    call.wait_for_digits()
    call.send(HungUp(by_server=True))
    assert call.ending() == ("error", "fault")


def test_a_result_that_nobody_asked_for_is_ignored():
    call = ScriptedCall()
    call.wait_for_digits()
    call.send(JobDone(answer(call.asked()[0])))
    assert call.ending() == ("no-input", "no-speech")


@pytest.mark.parametrize(("keys", "account"), [("0042#", "0042"), ("0042", "0042"), ("99*42#", "42"), ("#42#", "42")])
def test_the_account_can_be_keyed_in_over_the_prompt(keys, account):
    call = ScriptedCall(CallRequest("id"))
    call.press(keys)
    assert call.answer_every_prompt() == VERIFIED
    assert call.outcome.account == call.jobs(BeginAttempt)[0].account == account
    assert call.of(StopPlaying)


@pytest.mark.parametrize("keys", ["", "7" * 65 + "#"])
def test_without_a_usable_account_the_call_ends(keys):
    call = ScriptedCall(CallRequest("id"))
    call.press(keys)
    assert call.ending() == ("no-input", "no-account")
    assert call.said("ask-account") == 3


@pytest.mark.parametrize("digits", [0, 1])
def test_zero_asks_for_a_person(digits):
    call = ScriptedCall()
    call.wait_for_digits(digits)
    call.press("0")
    assert call.ending() == ("operator", "caller-asked")


def test_star_repeats_the_same_digit_a_few_times_at_no_cost():
    call = ScriptedCall(settings=CallSettings(retries=0))
    call.wait_for_digits()
    call.press("*" * 9 + "5#")
    assert call.asked() == call.asked()[:1] * 4
    assert call.answer_every_prompt() == VERIFIED


def at_the_sixth_pause(**script):
    call = ScriptedCall(**script)
    for count in range(1, 7):
        call.wait_for_digits(count)
        call.wait(1)
        call.speak()
    pause(call)
    return call


def pause(call):
    heard = len(call.jobs(Hear))
    while len(call.jobs(Hear)) == heard:
        call.now += FRAME
        call.send(Audio(SILENCE))


def test_the_last_digit_takes_two_jobs_and_the_first_is_done_before_it_is_known_to_have_ended():
    call = at_the_sixth_pause()
    assert len(call.of(SpeechEnded)) == len(call.of(Heard)) == 5 and not call.of(Scored)
    assert call.recognitions[call.jobs(Hear)[-1].number].look.decision is Decision.ACCEPT
    done = len(call.of(RunJob))
    assert call.ending() == VERIFIED
    assert [type(action.job) for action in call.of(RunJob)[done:]] == [Conclude, WindUp]


def test_a_look_ahead_that_outlasts_the_pause_gives_its_verdict_at_once():
    call = at_the_sixth_pause()
    call.script["Hear"] = NotImplemented
    call.speak()
    for _ in range(50):
        call.now += FRAME
        call.send(Audio(SILENCE))
    assert len(call.of(SpeechEnded)) == 6
    last = call.jobs(Hear)[-1].number
    call.recognitions[last] = replace(call.recognitions[last - 1], number=last)
    call.send(JobDone(call.recognitions[last]))
    assert [each.outcome.result for each in call.of(Decided)] == ["verified"]


def test_a_verdict_worked_out_early_is_dropped_if_the_caller_goes_on():
    call = at_the_sixth_pause(settings=CallSettings(retries=0))
    call.script["Hear"] = lambda job: answer(job.prompt + "3", Check.WRONG)
    call.speak()
    assert call.ending() == ("rejected", "wrong-digits")
    assert (call.outcome.digits, call.outcome.score) == (5, None)


def test_speech_that_goes_on_after_a_pause_is_not_sent_again():
    call = at_the_sixth_pause()
    call.speak()
    pause(call)
    assert call.jobs(Hear)[-1].continues
    assert len(call.jobs(Hear)[-1].kept) == 5
    assert b"".join(job.pcm for job in call.jobs(Hear)).count(prompts().recordings["1"][1600:3200]) == 7


def test_audio_that_a_dead_job_process_held_is_sent_to_the_next():
    lost = iter([Resend()])
    call = ScriptedCall(Conclude=lambda job: next(lost, None) or call.conclude(job))
    assert call.answer_every_prompt() == VERIFIED
    assert call.jobs(Hear) == call.jobs(Hear)[: len(call.recognitions)] * 2


def test_the_digits_are_those_that_the_attempt_was_given():
    call = ScriptedCall(BeginAttempt=lambda job: replace(begun(Standing.OPEN)(job), digits="1357924680"))
    call.answer_every_prompt()
    assert "".join(call.asked()) == "135792"
