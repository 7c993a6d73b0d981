"""The words a model knows, their HMM states, and the graphs that spell out sequences of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from verifier.asr.viterbi import START, Graph
from verifier.types import DIGITS

STATES_PER_WORD = 8
# What starting a word costs, in nats. It keeps a click or a breath from being read as a very short digit.
WORD_COST = 12.0


@dataclass(frozen=True, eq=False)
class Grammar:
    """The sequences of words that may be recognised."""

    graph: Graph
    words: Sequence[int]  # the vocabulary's word in each unit


@dataclass(frozen=True)
class Vocabulary:
    """A model's words, by number.

    Words 0 to 9 are the digits' usual names. `aliases` holds the digit of each further one, as 0 for "oh". After those
    come two more words: any other speech, and silence. Each of them has a single state.
    """

    aliases: str = ""

    @cached_property
    def digits(self) -> str:
        """The digit that each word means."""
        return DIGITS + self.aliases

    @property
    def other(self) -> int:
        return len(self.digits)

    @property
    def silence(self) -> int:
        return self.other + 1

    @property
    def digit_states(self) -> int:
        return len(self.digits) * STATES_PER_WORD

    @property
    def other_state(self) -> int:
        return self.digit_states

    @property
    def silence_state(self) -> int:
        return self.digit_states + 1

    @property
    def state_count(self) -> int:
        return self.digit_states + 2

    def states(self, word: int) -> Sequence[int]:
        if word == self.silence:
            return [self.silence_state]
        if word == self.other:
            return [self.other_state] * STATES_PER_WORD
        return range(word * STATES_PER_WORD, (word + 1) * STATES_PER_WORD)

    def words_for(self, digit: str) -> list[int]:
        return [word for word, meaning in enumerate(self.digits) if meaning == digit]

    def loop(self) -> Grammar:
        """The grammar of any words in any order."""
        words = range(self.silence + 1)
        return self._grammar(words, [(origin, word) for origin in (START, *words) for word in words], words)

    def sequence(self, choices: Sequence[Sequence[int]], fillers: Sequence[int]) -> Grammar:
        """One word from each of `choices` in turn, with any `fillers` around them."""
        words: list[int] = []
        links: list[tuple[int, int]] = []

        def add(options: Sequence[int]) -> list[int]:
            words.extend(options)
            return list(range(len(words) - len(options), len(words)))

        ends = [START]
        for options in (*choices, ()):
            gap = add(fillers)
            ends += gap
            links += [(origin, unit) for origin in ends for unit in gap if origin != unit]
            if options:
                said = add(options)
                links += [(origin, unit) for origin in ends for unit in said]
                ends = said
        return self._grammar(words, links, [unit for unit in ends if unit != START])

    def _grammar(self, words: Sequence[int], links: Sequence[tuple[int, int]], finals: Sequence[int]) -> Grammar:
        silence = self.silence
        arcs = [(origin, unit, 0.0 if words[unit] == silence else -WORD_COST) for origin, unit in links]
        return Grammar(Graph([self.states(word) for word in words], arcs, finals), words)
