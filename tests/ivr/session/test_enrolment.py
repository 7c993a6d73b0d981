from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from ivr.jobs.enrolment import usable_takes
from ivr.jobs.record import SpokenTurn
from ivr.results import CallRequest, Purpose, Reason, Result
from ivr.session import jobs
from ivr.session.enrolment import usable_runs
from ivr.session.events import HungUp, JobDone
from tests.scripted_session import GOOD, ScriptedCall, answer, prompts
from verifier.types import DIGITS, Answer, Check, Word

BY_CODE = CallRequest("id", Purpose.ENROL, "42")
VOUCHED = replace(BY_CODE, vouched=True)
ENROLLED = ("enrolled", "voiceprint-saved")


def consenting(**script):
    call = ScriptedCall(VOUCHED, **script)
    call.press("1")
    return call


def saved_digits(call):
    [save] = call.jobs(jobs.SaveEnrolment)
    said = [(call.recognitions[number].heard, call.jobs(jobs.Hear)[number].prompt) for number in save.numbers]
    return Counter("".join(heard[run] for heard, prompt in said for run in usable_runs(heard, prompt)))


def at_first(first):
    turns = iter(range(100))
    return lambda job: answer(job.prompt) if next(turns) else first(job.prompt)


def test_a_code_and_consent_lead_to_five_takes_of_each_digit():
    call = ScriptedCall(BY_CODE)
    call.press("01234567#")
    call.wait(1)
    call.press("1")
    assert call.answer_every_prompt() == ENROLLED
    assert saved_digits(call) == Counter(DIGITS * 5)
    assert [len(set(prompt)) for prompt in call.asked()] == [5] * 10
    assert len(set(call.asked())) > 5
    [save] = call.jobs(jobs.SaveEnrolment)
    assert (save.request.account, save.code) == ("42", "01234567")
    assert save.wording.startswith(prompts().texts["consent"])


def test_three_wrong_codes_end_the_call():
    call = ScriptedCall(BY_CODE)
    call.press("0#02#03#01234567#1")
    assert call.ending() == ("rejected", "bad-code")
    assert (len(call.jobs(jobs.CheckCode)), call.said("consent"), call.said("not-enrolled")) == (3, 0, 1)


def test_an_agent_cannot_vouch_for_an_account_that_the_caller_keys_in():
    call = ScriptedCall(replace(VOUCHED, account=""))
    call.press("42#")
    assert call.ending() == ("no-input", "no-code")


def test_a_code_spent_during_the_call_does_not_enrol():
    assert consenting(SaveEnrolment=(Result.REJECTED, Reason.BAD_CODE)).answer_every_prompt() == (
        "rejected",
        "bad-code",
    )


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ("2", ("declined", "consent-refused")),
        ("*72", ("declined", "consent-refused")),
        ("0", ("operator", "caller-asked")),
        ("", ("no-input", "no-consent")),
        ("#59", ("no-input", "no-consent")),
    ],
)
def test_without_consent_nothing_is_recorded(keys, ending):
    call = ScriptedCall(VOUCHED)
    call.press(keys)
    assert call.answer_every_prompt() == ending
    assert not call.asked()


@pytest.mark.parametrize(
    ("first", "complaint"),
    [
        (lambda prompt: answer(prompt, quality=replace(GOOD, clipped=0.05)), "too-loud"),
        (lambda prompt: answer(prompt, quality=replace(GOOD, level=-55)), "too-quiet"),
        (lambda prompt: answer(prompt, quality=replace(GOOD, signal_to_noise=3)), "too-quiet"),
        (lambda prompt: answer(prompt[::-1], Check.WRONG), "misheard"),
    ],
)
def test_a_poor_group_is_taken_again(first, complaint):
    call = consenting(Hear=at_first(first))
    assert call.answer_every_prompt() == ENROLLED
    assert call.said(complaint) == 1
    assert len("".join(call.asked())) == 55
    assert saved_digits(call) == Counter(DIGITS * 5)


def test_one_slip_costs_one_digit_not_the_group():
    call = consenting(Hear=at_first(lambda prompt: answer(prompt[:2] + prompt[0] + prompt[3:], Check.WRONG)))
    assert call.answer_every_prompt() == ENROLLED
    assert len("".join(call.asked())) == 51
    assert saved_digits(call) == Counter(DIGITS * 5)


def test_nothing_of_a_slip_is_kept():
    words = tuple(Word(digit, 0.2 + n / 2, 0.7 + n / 2) for n, digit in enumerate("12145"))
    slipped = Answer(Check.WRONG, words, GOOD, np.zeros(23200, np.float32), np.zeros(0, np.int32))
    takes = usable_takes(SpokenTurn("12345", slipped))
    assert [(take.digits, len(take.samples)) for take in takes] == [("12", 9600), ("45", 9600)]  # with one margin each


def test_a_digit_that_is_never_recognised_ends_the_enrolment():
    def hear(job):
        return answer(job.prompt.replace("7", "8"), Check.WRONG if "7" in job.prompt else Check.MATCH)

    call = consenting(Hear=hear)
    assert call.answer_every_prompt() == ("rejected", "poor-speech")
    assert not call.jobs(jobs.SaveEnrolment)


def test_a_silent_caller_is_let_go():
    call = consenting()
    assert call.ending() == ("no-input", "no-speech")
    assert len(call.asked()) == 3


def test_a_hang_up_while_saving_still_reports_what_was_saved():
    def save(job):
        call.send(HungUp())
        return Result.ENROLLED, Reason.VOICEPRINT_SAVED

    call = consenting(SaveEnrolment=save)
    assert call.answer_every_prompt() == ENROLLED


def test_a_save_that_is_sent_again_is_awaited_for_as_long_as_it_may_commit():
    call = consenting(SaveEnrolment=NotImplemented)
    while not call.jobs(jobs.SaveEnrolment) and call.outcome is None:
        call.speak()
        call.wait(1)
    call.wait(jobs.LONGEST_JOB / 2)
    call.send(JobDone(jobs.Resend()))
    call.wait(jobs.LONGEST_JOB - 1)
    call.send(JobDone((Result.ENROLLED, Reason.VOICEPRINT_SAVED)))
    assert call.ending() == ENROLLED
