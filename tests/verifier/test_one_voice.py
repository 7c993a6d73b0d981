import numpy as np
import pytest

from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.engine import Verifier
from verifier.fraud.one_voice import LEAST_LIKENESS, is_one_voice


@pytest.fixture(scope="module")
def men(corpus):
    return [speaker.enrol for speaker in speakers_in(corpus / "dev" / "words.csv")[20:22]]


def heard(verifier, takes, is_free=False):
    if is_free:
        return [verifier.hear(np.concatenate([take.samples for take in takes]), "")]
    return [verifier.hear(take.samples, take.digits) for take in takes]


@pytest.mark.parametrize(("system", "is_free"), LEAST_LIKENESS)
def test_every_system_tells_one_voice_from_two(men, system, is_free):
    verifier = Verifier.load(system=system)
    first, second = men
    assert is_one_voice(verifier, heard(verifier, first, is_free))
    assert is_one_voice(verifier, heard(verifier, second, is_free))
    assert not is_one_voice(verifier, heard(verifier, [*first, *second], is_free))


def test_a_second_voice_is_found_wherever_its_words_are(men, verifier):
    first, second = (heard(verifier, takes) for takes in men)
    mixed = [*first, *second[:10]]
    assert not is_one_voice(verifier, mixed)
    assert not is_one_voice(verifier, sorted(mixed, key=lambda answer: answer.heard))
    assert is_one_voice(verifier, sorted(first, key=lambda answer: answer.heard))


def test_nothing_is_held_against_an_enrolment_with_no_digit_said_twice(verifier):
    once = {take.digits: take for take in speakers_in(SYNTHETIC_WORDS)[0].enrol}
    assert is_one_voice(verifier, heard(verifier, once.values()))
    assert is_one_voice(verifier, [])
