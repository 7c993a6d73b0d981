import numpy as np
import pytest

from verifier.asr.free_speech import FreeSpeech, speech_states
from verifier.audio.files import read_audio, write_audio
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.evaluation.trials import score_trials
from verifier.formats.tables import read_table, write_table
from verifier.fraud.replay import REUSED, fingerprints, reuse_score, word_spectrograms
from verifier.systems.base import NO_EVIDENCE
from verifier.types import Check, Take


@pytest.fixture(scope="module", params=["gmm", "smm"])
def free(request):
    return Verifier.load(system=request.param)


@pytest.fixture(scope="module")
def words(corpus):
    """Spelled names and other words, with no digit among them."""
    rows = read_table(corpus / "train" / "other-speech.csv", ["speaker"])
    speakers = ("an4-fplp", "an4-fcaw")
    return {name: np.concatenate([row.samples() for row in rows if row.get("speaker") == name]) for name in speakers}


def test_trials_need_no_digits(free, words, tmp_path):
    for name, samples in words.items():
        write_audio(tmp_path / f"{name}-enrol.wav", samples[:-32_000])
        write_audio(tmp_path / f"{name}.wav", samples[-32_000:])
    write_table(tmp_path / "enrol.csv", ["account", "path"], [(name, f"{name}-enrol.wav") for name in words])
    write_table(tmp_path / "trials.csv", ["account", "path"], [(a, f"{s}.wav") for a in words for s in words])
    own, other, another, own_again = score_trials(tmp_path / "enrol.csv", tmp_path / "trials.csv", free)
    assert min(own.score, own_again.score) > max(other.score, another.score)
    assert "accept" not in (other.decision, another.decision)
    assert {each.heard for each in (own, other)} == {""}


def test_a_score_does_not_depend_on_the_recogniser_finding_the_digits(free, words):
    samples = words["an4-fplp"]
    voiceprint = free.enrol([FreeSpeech(samples[:-32_000])])
    answers = [free.hear(samples[-32_000:], prompt) for prompt in ("", "047193", "5555")]
    assert Check.MATCH not in [answer.check for answer in answers]
    assert len({free.score(voiceprint, free.measure([answer])) for answer in answers}) == 1


def test_only_the_digits_of_a_matching_answer_are_scored(free, corpus):
    trial = next(
        row for row in read_table(corpus / "dev" / "trials.csv", ["path"]) if row.get("condition") == "same-line"
    )
    answer = free.hear(trial.samples(), trial.digits())
    assert answer.check is Check.MATCH
    assert len(answer.observation["features"]) == sum(word.frames.stop - word.frames.start for word in answer.words)


def test_sounds_that_are_no_voice_are_not_accepted(free, corpus):
    enrolment = read_audio(corpus / "dev" / "enrol" / "f00-0.flac")
    voiceprint, time = free.enrol([FreeSpeech(enrolment)]), np.arange(40_000) / 8000
    hiss, tone = np.random.default_rng(0).normal(0, 0.1, len(time)), 0.3 * np.sin(2 * np.pi * 220 * time)
    for steady in (hiss, tone, 0 * time, time[:10]):
        assert free.hear(steady.astype(np.float32), "").check is Check.NO_SPEECH
    for sound in (hiss, tone):
        pulses, system = (sound * (0.01 + (time % 1 < 0.7))).astype(np.float32), free.model.system
        statistics = system.measure([system.observe(pulses, speech_states(pulses))])
        assert statistics["segments"].size > 300 * 28
        assert system.score(voiceprint.arrays, statistics) == NO_EVIDENCE


def test_speech_is_found_where_the_recogniser_finds_words(voices):
    for samples, states in (enrolment for enrolment, _ in voices.values()):
        assert np.mean((speech_states(samples) >= 0) == (states >= 0)) > 0.75


def test_too_little_speech_is_refused(free, words):
    with pytest.raises(InputError, match="too little speech"):
        free.enrol([FreeSpeech(words["an4-fplp"][:16_000])])
    with pytest.raises(InputError, match="take 2 cannot be used: it holds no speech"):
        free.enrol([FreeSpeech(words["an4-fplp"]), FreeSpeech(np.zeros(8000, np.float32))])


def test_other_systems_need_digits(verifier, words):
    with pytest.raises(InputError, match="only gmm and smm"):
        verifier.enrol([Take(words["an4-fplp"], "")])
    with pytest.raises(InputError, match="only gmm and smm"):
        verifier.hear(words["an4-fplp"], "")


def test_long_free_speech_is_not_taken_for_a_replay(corpus):
    free, rows = Verifier.load(system="gmm"), read_table(corpus / "train" / "digits.csv", ["speaker"])
    speech = np.concatenate([row.samples() for row in rows if row.get("speaker") == "fsdd-george"])
    earlier, fresh = speech[:-400_000], speech[-400_000:]
    known = fingerprints(word_spectrograms([free.hear(earlier, "")]))
    assert reuse_score(word_spectrograms([free.hear(fresh, "")]), known) < REUSED
    assert reuse_score(word_spectrograms([free.hear(earlier[9001:49_001], "")]), known) > REUSED
