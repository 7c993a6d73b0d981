"""Whole calls, under the faults that people report of telephone systems."""

from itertools import cycle

import numpy as np
import pytest

from ivr.audio import FRAME_BYTES, SILENCE
from ivr.session.actions import Heard
from sim.callers.speakers import Repertoire, lookalikes, silence
from tests.scripted_session import prompts
from tests.whole_calls import VOICES, enrolled, rewire, speakers_for, turns
from verifier.audio import SAMPLE_RATE, from_pcm, to_pcm
from verifier.audio.channel import LineKind, synthetic_noise
from verifier.audio.files import read_audio
from verifier.formats.tables import read_table
from verifier.types import DIGITS

TIME = np.arange(2400, dtype=np.float32) / SAMPLE_RATE
NOISE = synthetic_noise(np.random.default_rng(3))
SOUNDS = {
    "key-tone": 0.2 * (np.sin(2 * np.pi * 770 * TIME) + np.sin(2 * np.pi * 1336 * TIME)),
    "cough": 0.3 * NOISE[:2400] * np.exp(-TIME / 0.08),
    "hum": 0.05 * sum(np.sin(2 * np.pi * 120 * n * TIME) / n**2 for n in range(1, 9)) * np.hanning(2400),
    "bystander": from_pcm(prompts().recordings["error"])[::-1] / 4,
}


@pytest.fixture(scope="module", params=VOICES)
def harness(request, verifier):
    with enrolled(verifier, speakers_for(request)) as harness:
        yield harness


def words_of(speaker):
    return Repertoire(speaker.test, np.random.default_rng(0))


def playing(caller, samples):
    """Plays `samples` in a loop, whatever the prompts say."""
    pcm = to_pcm(samples)
    frames = cycle([pcm[at : at + FRAME_BYTES] for at in range(0, len(pcm) - FRAME_BYTES, FRAME_BYTES)])
    return rewire(caller, lambda _: next(frames))


def test_holders_are_verified_and_impostors_are_not(harness):
    harness.assert_holders_get_through(lambda speaker: harness.caller(speaker, line="mobile"))
    for speaker in harness.speakers:
        assert harness.ring(harness.caller(speaker, lookalikes(speaker, harness.speakers)[0])) == "rejected"


def test_digits_may_be_asked_in_groups(harness):
    harness.assert_holders_get_through(harness.caller, group_size=3)


def test_a_caller_may_pause_within_a_group(harness):
    def pausing(speaker):
        words = words_of(speaker)
        return harness.caller(
            speaker, say=lambda digits: np.concatenate([np.pad(words.say(d), (0, 9000)) for d in digits])
        )

    harness.assert_holders_get_through(pausing, group_size=3)


def test_a_caller_may_speak_over_the_prompt(harness):
    harness.assert_holders_get_through(lambda speaker: harness.caller(speaker, reaction=(-0.5, -0.3)))


@pytest.mark.parametrize("milliseconds", [10, 20, 30, 40])
def test_any_frame_size_gives_the_same_verdict(harness, milliseconds):
    waiting = bytearray()

    def reframe(pcm):
        waiting.extend(pcm)
        whole = len(waiting) - len(waiting) % (16 * milliseconds)
        pcm, waiting[:] = bytes(waiting[:whole]), waiting[whole:]
        return pcm

    usual, reframed = (harness.caller(harness.speakers[-1], line="clean") for _ in range(2))
    assert harness.ring(usual) == harness.ring(rewire(reframed, reframe))
    assert turns(usual) == turns(reframed)
    assert reframed.outcome.score == pytest.approx(usual.outcome.score, rel=0.05 if 20 % milliseconds else 0)


def test_silence_suppression_sends_nothing_between_words(harness):
    harness.assert_holders_get_through(
        lambda speaker: rewire(harness.caller(speaker, line="clean"), lambda pcm: b"" if pcm == SILENCE else pcm)
    )


def test_a_caller_gets_through_steady_noise(harness):
    harness.assert_holders_get_through(lambda speaker: harness.caller(speaker, line=LineKind(signal_to_noise=(15, 15))))


@pytest.mark.parametrize("harness", ["real"], indirect=True)
@pytest.mark.parametrize("name", ["train", "exercise-bike", "running-tap", "coffee-shop"])
def test_noise_alone_is_no_digit_and_the_wait_is_capped(harness, corpus, name):
    noise = read_audio(corpus / "noise" / f"{name}.flac")
    caller = playing(harness.caller(harness.speakers[0]), 0.05 * noise / noise.std())
    assert harness.ring(caller) in ("no-input", "rejected")
    assert caller.outcome.digits == 0
    assert caller.elapsed < 65


@pytest.mark.parametrize("sound", SOUNDS)
def test_other_sounds_are_never_scored(harness, sound):
    caller = harness.caller(harness.speakers[0], say=lambda _: SOUNDS[sound].astype(np.float32))
    assert harness.ring(caller) in ("no-input", "rejected")
    assert caller.outcome.score is None
    # Five tries at speech may hit on one digit. A hum can pass for "oh", whose frames are not scored.
    passed = [turn.prompt for _, turn in caller.transcript if isinstance(turn, Heard) and turn.check == "match"]
    assert passed in ([], ["0"] if sound == "hum" else []) or (sound == "bystander" and len(passed) == 1)


@pytest.mark.parametrize("sound", ["key-tone", "cough", "hum"])
def test_a_sound_before_a_digit_is_ignored_or_the_digit_is_asked_again(harness, sound):
    def interrupted(speaker):
        words, sounds = words_of(speaker), iter([np.concatenate([SOUNDS[sound], silence(0.7)])] * 2)
        return harness.caller(speaker, say=lambda d: np.concatenate([next(sounds, []), words.say(d)], dtype="f"))

    harness.assert_holders_get_through(interrupted)


@pytest.mark.parametrize("harness", ["real"], indirect=True)
def test_a_bystanders_words_are_not_digits(harness, corpus):
    rows = read_table(corpus / "train" / "other-speech.csv", ["path"])
    talk = iter(rows[:: len(rows) // 40])
    callers = [harness.caller(speaker, say=lambda _: next(talk).samples()) for speaker in harness.speakers[:4]]
    assert all(harness.ring(caller) in ("no-input", "rejected") for caller in callers)
    assert sum(caller.outcome.digits for caller in callers) <= 1


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda word: word[len(word) // 2 :][:200], lambda word: np.clip(word * 300, -1, 1)],
    ids=["silence", "25-ms", "clipped"],
)
def test_unusable_audio_gets_no_score(harness, spoil):
    words = words_of(harness.speakers[0])
    caller = harness.caller(harness.speakers[0], line="clean", say=lambda digits: spoil(words.say(digits)))
    assert harness.ring(caller) in ("no-input", "rejected")
    assert caller.outcome.score is None


@pytest.mark.parametrize("pause", [0, 0.3, 0.8, 2])
def test_the_holder_counting_in_a_loop_is_never_verified(harness, pause):
    for speaker in harness.speakers[:3]:
        words = words_of(speaker)
        counting = np.concatenate([np.concatenate([words.say(digit), silence(pause)]) for digit in DIGITS])
        assert harness.ring(playing(harness.caller(speaker), counting)) == "rejected"


@pytest.mark.parametrize("pattern", ["31{}86", "{}2905", "4{}", "{}4"])
def test_the_holder_reading_a_string_that_contains_the_prompt_is_never_verified(harness, pattern):
    for speaker in harness.speakers[:3]:
        words = words_of(speaker)

        def string(digits, words=words):
            return np.concatenate([np.pad(words.say(digit), (0, 1200)) for digit in pattern.format(digits)])

        assert harness.ring(harness.caller(speaker, say=string)) == "rejected"
