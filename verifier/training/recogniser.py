"""Trains the built-in recogniser from transcripts alone, realigning as it improves."""

from collections.abc import Sequence

from verifier.audio import Samples
from verifier.errors import import_extra
from verifier.recogniser import BuiltInRecogniser
from verifier.training.augment import Examples
from verifier.training.bootstrap import bootstrap
from verifier.training.corpus import Utterance
from verifier.vocabulary import Vocabulary

_SHARES_OF_THE_STEPS = (0.04, 0.08, 0.88)


def train_recogniser(
    utterances: Sequence[Utterance], vocabulary: Vocabulary, noises: Sequence[Samples], steps: int, seed: int
) -> BuiltInRecogniser:
    trainer = import_extra("verifier.training.network", "train").AcousticTrainer(vocabulary.state_count, seed)
    recogniser = None
    for stage, share in enumerate(_SHARES_OF_THE_STEPS):
        aligned = realign(utterances, recogniser) if recogniser else bootstrap(utterances, vocabulary)
        examples = iter(Examples(aligned, vocabulary, noises, seed + stage))
        recogniser = BuiltInRecogniser(trainer.fit(examples, max(20, round(share * steps))), vocabulary)
    assert recogniser
    return recogniser


def realign(utterances: Sequence[Utterance], recogniser: BuiltInRecogniser) -> list[Utterance]:
    return [each.aligned(recogniser.state_scores(each.samples), recogniser.vocabulary) for each in utterances]
