import shutil

import numpy as np
import pytest
import soundfile
import soxr

from ivr.audio.prompts import BUNDLED, PromptSet
from verifier.audio import from_pcm
from verifier.audio.files import read_audio
from verifier.errors import InputError
from verifier.types import DIGITS, Check


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED, tmp_path / "prompts")


def test_each_digit_says_its_digit(verifier):
    prompts = PromptSet.load()
    for digit in DIGITS:
        assert verifier.hear(np.pad(from_pcm(prompts.recordings[digit]), 1600), digit).check is Check.MATCH


def test_the_consent_covers_all_that_is_kept():
    consent = PromptSet.load().texts["consent"]
    for subject in ("recording", "later calls", "Measurements", "thirty days", "fraud", "erase"):
        assert subject in consent


def test_a_studio_recording_is_resampled(folder):
    original = read_audio(folder / "7.wav")
    soundfile.write(folder / "7.wav", np.tile(soxr.resample(original, 8000, 48000)[:, None], 2), 48000, "PCM_24")
    np.testing.assert_allclose(from_pcm(PromptSet.load(folder).recordings["7"]), original, atol=0.02)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("wait.wav", lambda path: path.unlink(), "lacks the prompts wait.wav"),
        ("3.wav", lambda path: path.write_text("three"), "3.wav: damaged, or not in an audio format"),
        ("3.wav", lambda path: soundfile.write(path, np.zeros(4000), 8000), "3.wav: is silent"),
        ("3.wav", lambda path: shutil.copy(BUNDLED / "consent.wav", path), "3.wav: longer than the limit of 2 s"),
        ("texts.toml", lambda path: path.unlink(), "Start from a copy"),
        ("texts.toml", lambda path: path.write_text("consent = 'Agree?"), "not valid TOML"),
        ("texts.toml", lambda path: path.write_text("consent = 1"), "consent must be text"),
        (
            "texts.toml",
            lambda path: path.write_text(path.read_text().replace("\nmore =", "\nless =")),
            "no text for more",
        ),
    ],
)
def test_a_faulty_folder_is_refused_by_name(folder, name, spoil, message):
    spoil(folder / name)
    with pytest.raises(InputError, match=message):
        PromptSet.load(folder)
