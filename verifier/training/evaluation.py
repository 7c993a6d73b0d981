"""How a newly trained model does on speakers that it has not heard."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from verifier.answer import DIGITS, Check
from verifier.calibration import Calibration
from verifier.metrics import ScoreSet
from verifier.recogniser import BuiltInRecogniser
from verifier.training.corpus import Utterance
from verifier.training.rehearsal import Trials


def check_words(recogniser: BuiltInRecogniser, utterances: Iterable[Utterance]) -> dict[str, dict[str, Counter[str]]]:
    """Each word alone, as the answer to each digit. By source, then by what was said: how many `pass` of `tries`."""
    digits = recogniser.vocabulary.digits
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for utterance in utterances:
        for index, word in enumerate(utterance.words):
            alone = utterance.samples if len(utterance.words) == 1 else utterance.part(index, 1).samples
            hearing = recogniser.listen(alone)
            for prompt in DIGITS:
                kind = (
                    "other word" if word >= len(digits) else "right digit" if digits[word] == prompt else "other digit"
                )
                if kind == "right digit" and word >= len(DIGITS):
                    kind = "right alias"
                passed = hearing.answer(prompt).check is Check.MATCH
                counts[utterance.source][kind].update({"tries": 1, "pass": int(passed)})
    return counts


def look_at(trials: Sequence[Trials], look: int, other_line: bool) -> ScoreSet:
    """The scores in column `look`, of the calls on one kind of line."""
    scores = [each.scores[each.other_line == other_line, look] for each in trials]
    accounts, speakers = np.repeat([(each.account, each.speaker) for each in trials], list(map(len, scores)), axis=0).T
    return ScoreSet(np.concatenate(scores), accounts == speakers, accounts, speakers)


def calibrated(trials: Iterable[Trials], calibration: Calibration, looks: Sequence[int]) -> list[Trials]:
    return [replace(each, scores=calibration.ratio(each.scores, looks)) for each in trials]
