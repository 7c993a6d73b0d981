"""Vosk as the ASR front end. It decides the digits and their times; the model's own recogniser aligns within them."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from verifier.asr.recogniser import BuiltInRecogniser, Decoding
from verifier.asr.vocabulary import STATES_PER_WORD
from verifier.audio import SAMPLE_RATE, Decibels, Samples, to_pcm
from verifier.audio.features import FRAMING, Indices
from verifier.audio.quality import is_usable, measure_quality
from verifier.errors import InputError, import_extra
from verifier.types import DIGITS, Answer, Check, Word

_OTHER_SPEECH = ("[unk]", "<unk>", "<UNK>")
_KALDI_RATE = 16_000  # where a model does not state its own
_CHUNKS_PER_SECOND = 4
# A grammar finds its words in anything, so one must also rise this far above the quietest frames.
_LEAST_RISE: Decibels = 4

log = logging.getLogger(__name__)


class VoskRecogniser:
    """A `Recogniser` whose threads share one model. Each turn has its own decoder, so none adapts to another caller."""

    def __init__(self, folder: Path, digits: Mapping[str, str], aligner: BuiltInRecogniser) -> None:
        self._aligner = aligner
        self._vosk = import_extra("vosk", "vosk")
        self._rate = _checked_rate(folder)
        self._vosk.SetLogLevel(-1)
        try:
            self._model = self._vosk.Model(str(folder))
        except Exception as error:
            raise InputError(f"{folder}: Vosk cannot load this model; unpack it again") from error
        known = [word for word in (*digits, *_OTHER_SPEECH) if self._model.vosk_model_find_word(word) >= 0]
        if missing := [f"{word!r} ({digit})" for word, digit in digits.items() if word not in known]:
            raise InputError(f"{folder}: the Vosk model lacks {', '.join(missing)}; name its own words for 0 to 9")
        if len(known) == len(digits):
            log.warning("%s: the Vosk model has no [unk], so it will take other words for digits", folder)
        self._word_list = json.dumps(known, ensure_ascii=False)
        self._digits = digits
        words = aligner.vocabulary
        self._alone = {digit: words.sequence([words.words_for(digit)], [words.silence]).graph for digit in DIGITS}

    def listen(self, samples: Samples) -> Decoding:
        frames = len(samples) // FRAMING.hop
        if frames < STATES_PER_WORD or not is_usable(samples):
            return self._aligner.listen(samples)
        scores = self._aligner.state_scores(samples)
        states = np.full(frames, -1, np.int32)
        words = []
        for word in self._words(samples):
            within = np.zeros(frames, bool)
            within[word.frames] = True
            if within.sum() >= STATES_PER_WORD and measure_quality(samples, within).signal_to_noise >= _LEAST_RISE:
                path = self._alone[word.digit].decode(scores[word.frames]).states
                states[word.frames] = np.where(path < self._aligner.vocabulary.digit_states, path, -1)
                words.append(word)
        quality = measure_quality(samples, states >= 0)
        return _Heard(Answer(Check.WRONG, tuple(words), quality, samples, states), self._aligner.listen)

    def _words(self, samples: Samples) -> Iterator[Word]:
        for result in self._results(samples):
            for said in result.get("result", ()):
                if said["word"] in self._digits:
                    yield Word(self._digits[said["word"]], said["start"], min(said["end"], len(samples) / SAMPLE_RATE))

    def _results(self, samples: Samples) -> Iterator[dict[str, Any]]:
        """Vosk ends a result at each pause, and the final one holds only what came after the last."""
        decoder = self._vosk.KaldiRecognizer(self._model, self._rate, self._word_list)
        decoder.SetWords(True)
        resampled = soxr.resample(samples, SAMPLE_RATE, self._rate)
        step = self._rate // _CHUNKS_PER_SECOND
        for start in range(0, len(resampled), step):
            if decoder.AcceptWaveform(to_pcm(resampled[start : start + step])):
                yield json.loads(decoder.Result())
        yield json.loads(decoder.FinalResult())


@dataclass(frozen=True, eq=False)
class _Heard:
    said: Answer
    built_in: Callable[[Samples], Decoding]
    power = None

    def answer(self, prompt: str) -> Answer:
        if not (heard := self.said.heard):
            check = Check.NO_DIGIT if self.said.quality.signal_to_noise >= _LEAST_RISE else Check.NO_SPEECH
        else:
            check = Check.MATCH if heard == prompt else Check.PARTIAL if prompt.startswith(heard) else Check.WRONG
        return replace(self.said, check=check)

    def align(self, digits: str) -> Indices:
        """Vosk cannot be told what was said, and one slip should not cost a long recording."""
        return self.said.states if self.said.heard == digits else self.built_in(self.said.samples).align(digits)


def _checked_rate(folder: Path) -> int:
    """Older models keep in one folder the files that newer ones sort into several."""
    conf, graph = (folder / "conf", folder / "graph") if (folder / "am").is_dir() else (folder, folder)
    if not (conf / "mfcc.conf").is_file():
        raise InputError(f"{folder}: is not an unpacked Vosk model, since it has no mfcc.conf")
    # With such a graph Vosk only warns, and ignores the grammar.
    if (graph / "HCLG.fst").is_file():
        raise InputError(f"{folder}: this Vosk model takes no grammar; use one with 'small' or 'lgraph' in its name")
    if not any(graph.rglob("word_boundary.int")):
        raise InputError(f"{folder}: this Vosk model gives no exact word times, since it has no word_boundary.int")
    stated = re.search(rb"^\s*--sample-frequency=(\d+)", (conf / "mfcc.conf").read_bytes(), re.MULTILINE)
    return int(stated[1]) if stated else _KALDI_RATE
