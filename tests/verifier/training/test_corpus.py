import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verifier.asr.vocabulary import Vocabulary
from verifier.training.corpus import Utterance, join, single_words
from verifier.training.recogniser import bootstrap

VOCABULARY = Vocabulary()


def spoken(words):
    def word(number):
        states = np.array(
            [*[VOCABULARY.silence_state] * 5, *VOCABULARY.states(number), VOCABULARY.silence_state], np.int32
        )
        return Utterance(
            "a", np.repeat(states, 80).astype(np.float32), (number,), states, np.array([[5, 13]], np.int32)
        )

    return join([word(number) for number in words])


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30))
def test_a_take_keeps_every_word_and_nothing_between_them(words):
    utterance = spoken(words)
    _, states = utterance.take
    assert np.array_equal(states, np.where(utterance.states < VOCABULARY.digit_states, utterance.states, -1))
    for index, word in enumerate(words):
        samples, states = utterance.word_take(index)
        assert states[states >= 0].tolist() == samples[::80][states >= 0].tolist() == list(VOCABULARY.states(word))


@pytest.mark.filterwarnings("error")
def test_a_corpus_of_digits_alone_is_aligned_without_warnings(dev_words):
    unknown, takes = np.zeros(0, np.int32), dev_words["m10"]["enrol"]
    aligned = bootstrap([Utterance("a", t.samples, (int(t.digits),), unknown, unknown) for t in takes], VOCABULARY)
    assert all(set(VOCABULARY.states(each.words[0])) <= set(each.states) for each in aligned)


def test_words_recorded_digit_by_digit_are_dealt_so_that_any_run_covers_the_digits():
    assert [each.words[0] for each in single_words([spoken([0, 0, 1, 1, 2, 2])])] == [0, 1, 2, 0, 1, 2]
