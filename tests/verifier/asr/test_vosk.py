"""Against the real library, with a Korean model."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dopline.cli import main
from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
from tests.korean import NUMERALS, STAND_INS, VOICES, korean_verifier, say, vosk_folder, write_words
from verifier.audio import SAMPLE_RATE
from verifier.audio.files import write_audio
from verifier.errors import InputError
from verifier.formats.tables import read_table, write_table
from verifier.settings import VerifierSettings
from verifier.types import Take

SECOND = np.zeros(SAMPLE_RATE, np.float32)


@pytest.fixture(scope="module")
def korean():
    return korean_verifier(NUMERALS)


def spoken(digits, voice="ko+f3", speed=150):
    return np.concatenate([say(STAND_INS[int(digit)], voice, speed) for digit in digits])


def options():
    return ["--vosk", str(vosk_folder()), "--vosk-words", " ".join(STAND_INS)]


@pytest.mark.parametrize("digit", "235")
def test_telephone_audio_is_resampled_and_the_word_is_found_where_it_is(korean, digit):
    word = say(NUMERALS[int(digit)], speed=130)
    answer = korean.hear(np.concatenate([SECOND, word, SECOND]), digit)
    assert answer.check == "match"
    assert 1.1 <= answer.words[0].start < answer.words[0].end <= 1 + len(word) / SAMPLE_RATE
    assert len(answer.trimmed().samples) <= len(word) + 0.2 * SAMPLE_RATE
    scored = np.flatnonzero(answer.states >= 0)
    assert answer.words[0].frames.start <= scored.min() and scored.max() < answer.words[0].frames.stop
    assert set(answer.states[scored] // 8) == {int(digit)}


def test_the_prompt_does_not_sway_what_is_heard():
    verifier = korean_verifier(STAND_INS)
    answers = [list(verifier.hear_each(spoken(said), list("0123456789"))) for said in "0123456789"]
    passed = np.array([[answer.check == "match" for answer in each] for each in answers])
    # Vosk can hear a doubtful word differently from run to run.
    assert passed.trace() >= 8 and passed.sum(axis=1).max() == 1
    checks = [answer.check for answer in verifier.hear_each(spoken("12"), ["12", "123", "1", "21"])]
    assert checks == ["match", "partial", "wrong", "wrong"]


def test_steady_noise_a_tone_and_silence_are_no_digit(korean):
    noise = np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE).astype(np.float32)
    tone = np.sin(np.arange(SAMPLE_RATE, dtype=np.float32) * 0.6) / 4
    for samples in (noise, tone, SECOND, noise[:200], noise[:0]):
        answer = korean.hear(samples, "2")
        assert (answer.check, answer.heard) == ("no-speech", "")


def test_words_before_a_pause_are_kept_though_the_final_result_is_empty():
    verifier, samples = (
        korean_verifier(STAND_INS),
        np.concatenate([spoken("1"), *[SECOND] * 3, spoken("3"), *[SECOND] * 3]),
    )
    assert "result" not in list(verifier.model.front_end._results(samples))[-1]
    first, second = verifier.hear(samples, "13").words
    assert (first.digit, second.digit) == ("1", "3") and second.start > first.end + 3


def test_with_no_result_the_caller_is_asked_again(korean):
    click = np.concatenate([SECOND[:2000], np.full(8, 0.3, np.float32), SECOND[:2000]])
    assert korean.hear(click, "2").check == "no-digit"


def test_threads_share_one_model():
    verifier, prompts = korean_verifier(STAND_INS), list("12371237")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda digits: verifier.hear(spoken(digits), digits).heard, prompts)) == prompts


def test_an_enrolment_that_vosk_mishears_is_aligned_by_the_built_in_recogniser(korean, verifier):
    takes = read_speakers(SYNTHETIC_WORDS)[0].enrol[:10]
    english = Take(np.concatenate([take.samples for take in takes]), "".join(take.digits for take in takes))
    assert korean.hear(english.samples, english.digits).check != "match"
    assert korean.enrol([english]).to_bytes() == verifier.enrol([english]).to_bytes()


def test_a_word_that_the_model_lacks_is_named_at_start_up():
    with pytest.raises(InputError, match=r"lacks 'nought' \(0\);"):
        VerifierSettings(vosk=vosk_folder(), vosk_words=("영/nought", *NUMERALS[1:])).load()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "not an unpacked Vosk model"),
        (["am/final.mdl", "conf/mfcc.conf", "graph/HCLG.fst"], "takes no grammar"),
        (["mfcc.conf", "HCLr.fst"], "no exact word times"),
        (["am/final.mdl", "conf/mfcc.conf", "graph/phones/word_boundary.int"], "cannot load"),
    ],
)
def test_an_unfit_model_is_refused(tmp_path, files, message):
    vosk_folder()
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        VerifierSettings(vosk=tmp_path).load()


@pytest.mark.parametrize(
    "words", [NUMERALS[1:], ("일", *NUMERALS[1:]), ("영 공", *NUMERALS[1:]), ("영/", *NUMERALS[1:])]
)
def test_a_bad_word_list_is_refused(tmp_path, words):
    with pytest.raises(InputError, match="vosk_words"):
        VerifierSettings(vosk=tmp_path, vosk_words=words)


def test_score(tmp_path):
    woman, man = VOICES.values()
    for digit in "012378":
        write_audio(tmp_path / f"{digit}.wav", spoken(digit, woman, 145))
    write_audio(tmp_path / "own.wav", spoken("271830", woman))
    write_audio(tmp_path / "other.wav", spoken("271830", man))
    columns, trials = ["account", "path", "digits"], [("own", "271830"), ("other", "271830"), ("own", "271839")]
    write_table(tmp_path / "e.csv", columns, [["a", f"{digit}.wav", digit] for digit in "012378" * 4])
    write_table(tmp_path / "t.csv", columns, [["a", f"{name}.wav", digits] for name, digits in trials])
    files = [str(tmp_path / name) for name in ("e.csv", "t.csv", "s.csv")]
    assert main(["score", *files[:2], "-o", files[2], *options()]) == 0
    own, other, wrong = read_table(tmp_path / "s.csv", ["score"])
    assert [row.get("heard") for row in (own, other, wrong)] == ["2 7 1 8 3 0"] * 3
    assert (own.get("decision"), wrong.get("decision")) == ("accept", "wrong-digits")
    assert other.number("score") < own.number("score") - 5


def test_sim(tmp_path, capsys):
    assert main(["sim", str(write_words(tmp_path)), "--calls", "4", "--json", *options()]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["genuine"] == {"calls": 2, "verified": 2}
