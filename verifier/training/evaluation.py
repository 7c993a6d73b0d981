"""How a newly trained model does on speakers that it has not heard."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from verifier.asr.recogniser import BuiltInRecogniser
from verifier.calibration import Calibration
from verifier.metrics import ScoreSet
from verifier.training.corpus import Utterance
from verifier.training.rehearsal import Trials
from verifier.types import DIGITS, Check


def check_words(recogniser: BuiltInRecogniser, utterances: Iterable[Utterance]) -> dict[str, tuple[int, int]]:
    """Each word alone, as the answer to each digit. By what was said: how many passed, and out of how many."""
    digits = recogniser.vocabulary.digits
    results = defaultdict(list)
    for utterance in utterances:
        for index, word in enumerate(utterance.words):
            alone = utterance.samples if len(utterance.words) == 1 else utterance.part(index, 1).samples
            hearing = recogniser.listen(alone)
            for prompt in DIGITS:
                kind = "other word" if word >= len(digits) else "other digit"
                if digits[word : word + 1] == prompt:
                    kind = "right digit" if word < len(DIGITS) else "right alias"
                results[kind].append(hearing.answer(prompt).check is Check.MATCH)
    return {kind: (sum(passed), len(passed)) for kind, passed in sorted(results.items(), reverse=True)}


def look_at(trials: Sequence[Trials], look: int, other_line: bool | None = None) -> ScoreSet:
    """The scores in column `look`, of the calls on one kind of line or on both."""
    scores = [
        each.scores[slice(None) if other_line is None else each.other_line == other_line, look] for each in trials
    ]
    accounts, speakers = np.repeat([(each.account, each.speaker) for each in trials], list(map(len, scores)), axis=0).T
    return ScoreSet(np.concatenate(scores), accounts == speakers, accounts, speakers)


def calibrated(trials: Iterable[Trials], calibration: Calibration, looks: Sequence[int]) -> list[Trials]:
    return [replace(each, scores=calibration.ratio(each.scores, looks)) for each in trials]
