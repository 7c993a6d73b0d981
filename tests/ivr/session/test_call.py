from hypothesis import example, given, settings
from hypothesis import strategies as st

from ivr.results import CallRequest, Purpose, Reason
from ivr.session.actions import Decided, Finish, Heard
from ivr.session.events import Audio, HungUp, JobDone, JobFailed, KeyPress
from ivr.session.jobs import BeginAttempt, Conclude, WindUp
from ivr.store import Standing
from tests.scripted_session import ScriptedCall, answer, begun, look, wrong_answer
from verifier.decision import Decision
from verifier.types import Check

HEARINGS = {
    "match": lambda job: answer(job.prompt),
    "mislabelled": lambda job: answer(job.prompt + "1"),
    "wrong": wrong_answer,
    "partial": lambda job: answer(job.prompt[:-1], Check.PARTIAL),
    "noise": lambda job: answer("", Check.NO_DIGIT),
    "fault": lambda job: ValueError(),
}
events = st.one_of(
    st.builds(KeyPress, st.sampled_from([*"123456789*#A", "", "12"])),
    st.builds(Audio, st.binary(max_size=700)),
    st.sampled_from([JobDone(True), JobDone(look(Decision.ACCEPT)), JobFailed(OSError()), KeyPress("0"), HungUp()]),
)
steps = st.one_of(*[st.just("answer")] * 4, st.floats(0, 6), events)
verdicts = st.builds(look, st.sampled_from([Decision.ACCEPT, *Decision]))


@settings(max_examples=120)
@given(
    st.builds(CallRequest, st.just("id"), st.sampled_from(Purpose), st.sampled_from(["42", ""]), st.booleans()),
    st.lists(steps, max_size=25),
    st.lists(st.sampled_from(["match"] * 6 + list(HEARINGS)), max_size=10),
    st.lists(verdicts, min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from([Standing.OPEN, Standing.OPEN, *Standing]),
    st.sampled_from([None, None, None, Reason.REPLAYED, Reason.WATCHLISTED]),
)
@example(CallRequest("id", account="42"), [], [], [look(Decision.ACCEPT)], True, Standing.OPEN, None)
def test_no_events_verify_without_the_prompted_digits_and_a_passing_score(
    request, steps, hearings, verdicts, goes_on, standing, flag
):
    heard, scored = [], []

    def hear(job):
        heard.append((job.prompt, HEARINGS[hearings[len(heard)] if len(heard) < len(hearings) else "match"](job)))
        return heard[-1][1]

    def score(job):
        scored.append(verdicts[len(scored) % len(verdicts)])
        return scored[-1]

    call = ScriptedCall(request, Hear=hear, Score=score, BeginAttempt=begun(standing), flag=flag)
    for step in steps:
        if step == "answer":
            call.speak()
            call.wait(1)
        elif isinstance(step, float):
            call.wait(step)
        else:
            call.send(step)
    result, _ = call.answer_every_prompt() if goes_on else call.ending()

    assert len(call.of(Decided)) == len(call.of(Finish)) == len(call.jobs(WindUp)) == 1
    assert call.jobs(Conclude) or call.jobs(WindUp)[0].unrecorded
    assert call.actions[-1] == Finish(call.of(Decided)[0].outcome)
    if result == "verified":
        assert request.purpose is Purpose.VERIFY
        assert [job.account for job in call.jobs(BeginAttempt)] == [call.outcome.account]
        assert (standing, flag) == (Standing.OPEN, None)
        turns = [turn for turn in call.jobs(Conclude)[0].turns if turn.number is not None]
        used = [turn for turn in turns if heard[turn.number] == (turn.prompt, answer(turn.prompt))]
        assert len({turn.number for turn in used}) == len(used) == call.outcome.digits >= 6
        assert call.recognitions[used[-1].number].look.decision is Decision.ACCEPT
        assert {turn.prompt for turn in used} <= set(call.asked())
        assert len(call.of(Heard)) - len(used) <= 4


def test_a_caller_who_never_stops_pressing_keys_is_cut_off():
    call = ScriptedCall(CallRequest("id"))
    while call.outcome is None:
        call.press("7")
        call.wait(5, step=1)
    assert (call.outcome.result, call.outcome.reason) == ("no-input", "timed-out")
