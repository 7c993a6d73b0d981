import time
from contextlib import closing

import numpy as np
import pytest

from ivr.softphone.sound_card import SoundCard
from verifier.audio import SAMPLE_RATE, from_pcm, to_pcm
from verifier.errors import InputError


@pytest.fixture
def card(virtual_devices):
    with closing(SoundCard()) as card:
        yield card


def test_a_device_is_chosen_by_number_or_name(card):
    speaker = card.choose("output", "SPEAK")
    assert speaker.name == "desk_speaker"
    assert card.choose("output", str(speaker.number)) == speaker
    for wanted, complaint in (("microphone", "more than one"), ("tuba", "no audio input"), ("99", "no audio input")):
        with pytest.raises(InputError, match=complaint):
            card.choose("input", wanted)


@pytest.mark.parametrize("is_fussy", [False, True])
def test_a_tone_keeps_its_pitch_and_level(card, monkeypatch, is_fussy):
    """PulseAudio takes any format, so the refusal of 8 kHz and mono is staged. The streams are real."""
    supported, accepted = card._system.is_format_supported, set()

    def check(rate, **asked):
        channels = asked.get("input_channels") or asked["output_channels"]
        if is_fussy and (rate == SAMPLE_RATE or channels == 1):
            raise ValueError("Invalid sample rate")
        accepted.add((rate, channels))
        return supported(rate, **asked)

    monkeypatch.setattr(card._system, "is_format_supported", check)
    heard, deadline = [], time.monotonic() + 30
    with card.running(card.choose("input", "loopback"), card.choose("output", "speaker"), heard.append):
        card.play(to_pcm(0.3 * np.sin(2 * np.pi * 1000 * np.arange(30 * SAMPLE_RATE) / SAMPLE_RATE)))
        while np.count_nonzero(samples := from_pcm(b"".join(heard))) < SAMPLE_RATE / 2:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    assert accepted == ({(44100, 2)} if is_fussy else {(SAMPLE_RATE, 1)})
    assert np.abs(np.fft.rfft(samples[-2000:])).argmax() * SAMPLE_RATE / 2000 == pytest.approx(1000, abs=12)
    assert np.percentile(np.abs(samples[-2000:]), 98) == pytest.approx(0.3, abs=0.04)
