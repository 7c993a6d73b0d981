import numpy as np
import pytest
import webrtcvad
from hypothesis import given
from hypothesis import strategies as st

from ivr.audio.endpointing import LONGEST_TURN, MARGIN, Endpointer
from sim.callers.speakers import silence
from tests.scripted_session import prompts
from tests.whole_calls import speakers_in
from verifier.audio import SAMPLE_RATE, from_pcm, to_pcm
from verifier.audio.channel import synthetic_noise

WORD = from_pcm(prompts().recordings["7"])


def find_speech(samples, sizes=(320,), endpointer=None):
    """The first stretch of speech that ends, in seconds from the start of `samples`, with its margins."""
    endpointer = endpointer or Endpointer()
    endpointer.open(0)
    pcm, position, pieces = to_pcm(samples), 0, 0
    while position < len(pcm):
        piece = pcm[position : position + sizes[pieces % len(sizes)]]
        position, pieces = position + len(piece), pieces + 1
        now = position / 2 / SAMPLE_RATE
        endpointer.feed(piece, now)
        if endpointer.has_new_speech and endpointer.speech_has_ended(now):
            speech, start = endpointer.cut(now)
            endpointer.mark_judged()
            return start, start + len(speech) / 2 / SAMPLE_RATE
    return None


def spoken(word=WORD):
    return np.concatenate([silence(1), word, silence(1)])


def test_a_word_is_cut_with_its_margins():
    start, end = find_speech(spoken())
    assert 0.8 <= start <= 0.95
    assert 0.05 <= end - 1 - len(WORD) / SAMPLE_RATE <= 0.25


@given(
    st.lists(st.sampled_from([1, 7, 160, 320, 480, 640, 1601]), min_size=1, max_size=4).filter(lambda s: sum(s) > 50)
)
def test_the_size_of_frames_changes_nothing(sizes):
    assert find_speech(spoken(), sizes) == find_speech(spoken())


def test_a_word_ends_by_the_clock_when_frames_stop_in_its_tail():
    endpointer = Endpointer()
    assert find_speech(np.concatenate([silence(1), WORD[:3200]]), endpointer=endpointer) is None
    assert not endpointer.speech_has_ended(1.8)
    assert endpointer.speech_has_ended(2.1)
    pcm, start = endpointer.cut(2.1)
    assert start + len(pcm) / 2 / SAMPLE_RATE == pytest.approx(1.4 + MARGIN)


def test_frames_that_were_never_sent_leave_silence_of_their_length():
    endpointer = Endpointer()
    endpointer.open(10)
    endpointer.feed(to_pcm(np.pad(WORD[:3200], (1600, 0))), 12.4)
    pcm, start = endpointer.cut(12.4)
    assert start + len(pcm) / 2 / SAMPLE_RATE == pytest.approx(12.4, abs=0.021)
    assert pcm.endswith(to_pcm(WORD[:3200]))


def test_another_calls_noise_changes_nothing():
    alone, mine = find_speech(spoken(WORD / 20)), Endpointer()
    find_speech(0.3 * synthetic_noise(np.random.default_rng(0)))
    assert find_speech(spoken(WORD / 20), endpointer=mine) == alone


@pytest.mark.parametrize("seed", range(4))
def test_a_word_is_found_in_steady_noise(seed):
    noise = 0.02 * synthetic_noise(np.random.default_rng(seed), 6)
    endpointer = Endpointer()
    endpointer.feed(to_pcm(noise[:24000]), 0)
    start, end = find_speech(noise[24000:] + np.pad(WORD, (8000, 16000 - len(WORD))), endpointer=endpointer)
    assert 0.5 < start < 1.05
    assert 1.5 < end < 2.2


def plain_speech(samples):
    """Where speech starts and ends, if webrtcvad hears every frame and the noise floor is found anew for each."""
    frames, vad = samples.reshape(-1, 160), webrtcvad.Vad(1)
    powers = np.square(frames[:, 2:] - frames[:, :-2]).sum(axis=1)
    floors = np.array([np.quantile(powers[max(0, t - 149) : t + 1], 0.25) for t in range(len(frames))])
    is_speech = np.array([vad.is_speech(to_pcm(frame), SAMPLE_RATE) for frame in frames]) & (powers > 5 * floors)
    onsets = np.flatnonzero(np.convolve(is_speech, np.ones(3), "valid") == 3)
    return onsets[0] * 0.02, (onsets[-1] + 3) * 0.02


@pytest.mark.parametrize("seed", range(6))
def test_skipping_quiet_frames_and_those_between_turns_cuts_a_word_as_hearing_them_all_would(seed):
    samples = 0.001 * 3 ** (seed % 3) * synthetic_noise(np.random.default_rng(seed), 9)
    samples[7 * SAMPLE_RATE :][: len(WORD)] += WORD
    endpointer = Endpointer()
    for piece in np.array_split(samples[: 6 * SAMPLE_RATE], 37):
        endpointer.feed(to_pcm(piece), 0)
    start, end = find_speech(samples[6 * SAMPLE_RATE :], endpointer=endpointer)
    assert (6 + start + MARGIN, 6 + end - MARGIN) == pytest.approx(plain_speech(samples), abs=0.07)


def test_an_endless_stream_takes_bounded_memory():
    endpointer = Endpointer()
    endpointer.open(0)
    endpointer.feed(to_pcm(np.tile(spoken(), 40)), 0)
    assert LONGEST_TURN - 4 < len(endpointer.cut(1000)[0]) / 2 / SAMPLE_RATE <= LONGEST_TURN


@pytest.mark.parametrize("lead", range(0, 3200, 480))
def test_reading_only_when_due_finds_the_pause_and_the_end_on_the_same_frame(lead):
    def changes(only_when_due):
        endpointer, pcm, read, due, found = Endpointer(), bytes(2 * lead) + to_pcm(spoken()), 0, 0, {}
        endpointer.open(0)
        for position in range(320, len(pcm), 320):
            now = position / 2 / SAMPLE_RATE
            if now >= due or not only_when_due:
                endpointer.feed(pcm[read:position], now)
                read, due = position, min(endpointer.next_change(now), now + MARGIN)
                if endpointer.has_new_speech:
                    found.setdefault((endpointer.speech_has_paused(now), endpointer.speech_has_ended(now)), position)
        return found[True, False], found[True, True]

    assert changes(only_when_due=True) == changes(only_when_due=False)


def test_the_margin_keeps_the_soft_start_of_five_six_and_seven(corpus):
    takes = [take for speaker in speakers_in(corpus / "dev" / "words.csv") for take in speaker.test]
    for take in (take for take in takes if take.digits in "567"):
        samples = spoken(take.samples)
        samples += np.random.default_rng(0).normal(0, take.samples.std() / 30, len(samples)).astype(np.float32)
        lost = take.samples[: max(0, round((find_speech(samples)[0] - 1) * SAMPLE_RATE))]
        assert np.square(lost).sum() < 0.003 * np.square(take.samples).sum()
