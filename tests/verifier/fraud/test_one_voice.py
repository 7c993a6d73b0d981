from dataclasses import replace

import numpy as np
import pytest

from sim.callers.lines import LINES
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import VOICES, speakers_in
from verifier.calibration import LeastLikeness
from verifier.engine import Verifier
from verifier.fraud.one_voice import is_one_voice, likeness
from verifier.systems.base import SYSTEMS, TEXT_INDEPENDENT
from verifier.types import Take


@pytest.fixture(scope="module", params=VOICES)
def pair(request):
    """Two people's single words, in a random order. The real ones are both men."""
    if request.param == "synthetic":
        people = speakers_in(SYNTHETIC_WORDS)
    else:
        people = speakers_in(request.getfixturevalue("corpus") / "dev" / "words.csv")[20:22]
    rng = np.random.default_rng(0)
    return [[each.enrol[index] for index in rng.permutation(len(each.enrol))[:30]] for each in people]


def joined(takes, size=5):
    groups = (takes[first : first + size] for first in range(0, len(takes), size))
    return [Take(np.concatenate([t.samples for t in group]), "".join(t.digits for t in group)) for group in groups]


def heard(verifier, takes, is_free=False):
    return [verifier.hear(take.samples, "" if is_free else take.digits) for take in takes]


@pytest.mark.parametrize(
    ("system", "is_free"), [*((s, False) for s in SYSTEMS), *((s, True) for s in TEXT_INDEPENDENT)]
)
def test_every_system_tells_one_voice_from_two(pair, system, is_free):
    verifier = Verifier.load(system=system)
    first, second = (heard(verifier, joined(takes, 30), is_free) for takes in pair)
    assert is_one_voice(verifier, first)
    assert is_one_voice(verifier, second)
    assert not is_one_voice(verifier, first + second)


def test_a_second_voice_is_found_wherever_its_takes_are(pair, verifier):
    first, second = (heard(verifier, joined(takes)) for takes in pair)
    assert not is_one_voice(verifier, [second[0], *first[:3], second[1], *first[3:]])
    assert not is_one_voice(verifier, heard(verifier, joined([*pair[0][:17], *pair[1][:13], *pair[0][17:]], 43)))


def test_a_second_voice_is_found_among_single_words_that_are_sorted_by_digit(pair, verifier):
    first, second = (heard(verifier, takes) for takes in pair)
    assert not is_one_voice(verifier, sorted(first + second[:15], key=lambda answer: answer.heard))
    assert is_one_voice(verifier, sorted(first, key=lambda answer: answer.heard))


def test_a_change_of_line_is_no_change_of_voice(pair, verifier):
    rng = np.random.default_rng(0)
    for takes in map(joined, pair):
        line = LINES["mobile"].draw(rng)
        takes[3:] = [Take(line.carry(take.samples, rng), take.digits) for take in takes[3:]]
        assert is_one_voice(verifier, heard(verifier, takes))


def test_the_limit_is_the_models(pair, verifier):
    answers = heard(verifier, joined(pair[0]))
    strict = Verifier(replace(verifier.model, least_likeness=LeastLikeness(likeness(verifier, answers) + 0.01)))
    assert not is_one_voice(strict, answers)


def test_nothing_is_held_against_an_enrolment_with_too_few_digits_said_twice(verifier):
    man, woman = ({take.digits: take for take in each.enrol} for each in speakers_in(SYNTHETIC_WORDS))
    assert is_one_voice(verifier, heard(verifier, man.values()))
    assert is_one_voice(verifier, heard(verifier, [*man.values(), *list(woman.values())[:3]]))
    assert is_one_voice(verifier, [])
