import numpy as np
import pytest

from verifier.errors import InputError
from verifier.training.corpus import held_out, read_corpus
from verifier.training.recogniser import check_words, realign
from verifier.types import DIGITS, Check


@pytest.fixture(scope="module")
def say(dev_words):
    words = {take.digits: take.samples for take in dev_words["m10"]["enrol"]}
    return lambda digits: np.concatenate([words[digit] for digit in digits])


@pytest.mark.parametrize(
    ("said", "prompt", "check"),
    [
        ("471", "471", Check.MATCH),
        ("47", "471", Check.PARTIAL),
        ("47193", "471938", Check.PARTIAL),
        ("4719", "471", Check.WRONG),
        ("4719385", "471938", Check.WRONG),
        ("174", "471", Check.WRONG),
        (DIGITS, "5", Check.WRONG),
        (DIGITS, "234567", Check.WRONG),
    ],
)
def test_an_answer_is_the_prompted_digits_and_no_others(verifier, say, said, prompt, check):
    answer = verifier.hear(say(said), prompt)
    assert (answer.check, answer.heard) == (check, said)


def test_silence_is_trimmed(verifier, say):
    quiet = np.random.default_rng(0).normal(0, 1e-3, 16000).astype(np.float32)
    answer = verifier.hear(np.concatenate([quiet, say("6"), quiet]), "6")
    assert answer.check is Check.MATCH and answer.words[0].start > 1.9
    assert len(answer.trimmed().samples) < len(say("6")) + 4000


@pytest.mark.parametrize(
    "samples",
    [np.zeros(0), np.zeros(8000), np.full(200, 0.3), np.sign(np.sin(np.arange(8000) / 7)), np.full(8000, np.nan)],
    ids=["empty", "silent", "25 ms", "clipped", "not numbers"],
)
def test_unusable_audio_is_no_speech(verifier, samples):
    assert verifier.hear(samples.astype(np.float32), "1").check is Check.NO_SPEECH


def test_one_vast_sample_makes_a_recording_unusable(verifier, say):
    answer = verifier.hear(np.append(say("1"), np.float32(1e30)), "1")
    assert answer.check is Check.NO_SPEECH
    assert verifier.measure([answer]).arrays["digits"] == 0


def test_an_endless_prompt_is_refused(verifier, say):
    with pytest.raises(InputError, match="limit of 200"):
        verifier.hear(say("1"), "12" * 500)


def test_single_words_from_speakers_that_training_never_heard(verifier, corpus):
    recogniser = verifier.model.recogniser
    tables = [corpus / "train" / f"{name}.csv" for name in ("digits", "other-speech", "mixed-speech")]
    utterances = read_corpus(tables, recogniser.vocabulary, [("0", ["oh", "o"])])
    # Nine of this speaker's twenty files are nearly silent, or seem to hold another word than their label.
    unheard = held_out(utterances) - {"commands-190821dc"}
    counts = check_words(recogniser, realign([each for each in utterances if each.speaker in unheard], recogniser))
    rates = {kind: passed / tries for kind, (passed, tries) in counts.items()}
    assert rates["right digit"] >= 0.97 and rates["right alias"] > 0.5
    assert rates["other digit"] <= 0.005 and rates["other word"] <= 0.015
