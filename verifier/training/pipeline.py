"""From tables of recordings to a model's folder."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from verifier.asr.recogniser import BuiltInRecogniser
from verifier.asr.vocabulary import Vocabulary
from verifier.audio import Samples
from verifier.calibration import LOOKS, Calibration, WatchlistCalibration
from verifier.errors import InputError
from verifier.model import (
    SHIPPED_MODEL,
    holds_recogniser,
    read_recogniser,
    read_thresholds,
    write_recogniser,
    write_system,
)
from verifier.progress import progress
from verifier.systems.base import DEFAULT_SYSTEM, system_loader
from verifier.systems.dop.system import Dop
from verifier.systems.embedding import Extractor, find_network
from verifier.training import calibrate, corpus
from verifier.training.corpus import Alias, Utterance, word_count
from verifier.training.dop import DopTrainer
from verifier.training.fusion import FusionTrainer
from verifier.training.hasas import HasasTrainer
from verifier.training.mixtures import GaussianTrainer, SegmentalTrainer
from verifier.training.recogniser import realign, train_recogniser
from verifier.training.rehearsal import Trainer, Trials, rehearse, score_callers, split_speakers
from verifier.types import DIGITS

TRAINERS: dict[str, Callable[[Sequence[Utterance], Sequence[Samples], int], Trainer]] = {
    "dop": DopTrainer,
    "hasas": HasasTrainer,
    "gmm": GaussianTrainer,
    "smm": SegmentalTrainer,
}
_STEPS_PER_WORD, _FEWEST_STEPS, _MOST_STEPS = 1.5, 2000, 16_000
_FOLDS, _REPEATS, _CALLS_EACH = 3, 2, 12
_FEWEST_CALLERS, _MOST_CALLERS = 2 * _FOLDS, 120
_CALLERS_TO_FIT_WATCHLIST = 24  # from one source; a fold of fewer has too few pairs of voices to show a rate of 0.1%
_FEWEST_TAKES = 20


@dataclass(frozen=True)
class Recipe:
    tables: Sequence[Path]
    system: str = DEFAULT_SYSTEM
    noises: Sequence[Samples] = ()
    aliases: Sequence[Alias] = ()
    recogniser: Path | None = None  # a model whose recogniser to reuse
    steps: int | None = None
    seed: int = 0
    embedding: str | None = None  # a speaker-embedding network to fuse: a file, a folder or a hub id


@dataclass(frozen=True, eq=False)
class Trained:
    recogniser: BuiltInRecogniser
    utterances: list[Utterance]
    calibration: Calibration
    trials: list[Trials]  # of callers that the system had not heard, at each of LOOKS
    watchlist: WatchlistCalibration | None  # if it was fitted, and not carried from the shipped model


def train(recipe: Recipe, folder: Path) -> Trained:
    system_loader(recipe.system)
    embedding = find_network(recipe.embedding) if recipe.embedding else None
    if embedding is not None:
        Extractor(embedding)
    reused = read_recogniser(recipe.recogniser) if recipe.recogniser else None
    if reused and holds_recogniser(folder) and read_recogniser(folder).acoustic.id != reused.acoustic.id:
        raise InputError(f"{folder}: holds another recogniser; name it with --recogniser, or write to a new folder")
    vocabulary = reused.vocabulary if reused else Vocabulary("".join(digit for digit, _ in recipe.aliases))
    utterances = corpus.read_corpus(recipe.tables, vocabulary, recipe.aliases)
    _check_amount(utterances, needs_recogniser=not reused, aliases=recipe.aliases)
    folder.mkdir(parents=True, exist_ok=True)
    recogniser = reused or _new_recogniser(utterances, vocabulary, recipe)
    utterances = realign(utterances, recogniser)
    trainer = TRAINERS[recipe.system](utterances, recipe.noises, recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    speech = corpus.callers(utterances)
    names = [str(name) for name in rng.permutation(sorted(speech))[:_MOST_CALLERS]]
    rehearsed = rehearse({name: speech[name] for name in names}, recogniser, recipe.noises, rng, _CALLS_EACH)
    if embedding is not None:
        trainer = FusionTrainer(trainer, embedding, rehearsed, recipe.seed)
    groups = [group for _ in range(_REPEATS) for group in split_speakers(names, _FOLDS, rng)]
    fits_watchlist = recipe.system == "dop" and _largest_source(names) >= _CALLERS_TO_FIT_WATCHLIST
    marked = calibrate.marked_calls(rehearsed, recogniser, recipe.noises, rng) if fits_watchlist else {}
    trials: list[Trials] = []
    call_pairs: list[Trials] = []
    for group in progress(groups, "folds"):
        system = trainer.fit(group)
        unheard = {name: rehearsed[name] for name in sorted(group)}
        trials += score_callers(system, unheard, LOOKS)
        if fits_watchlist:
            call_pairs += calibrate.compare_calls(Dop(system.arrays), unheard, marked)  # without any embedding
    shipped = read_thresholds(SHIPPED_MODEL, recipe.system)
    calibration = calibrate.fit_calibration(trials, shipped.floor)
    fitted = (
        calibrate.fit_watchlist(calibrate.distinct(call_pairs, calibrate.same_voices(trials)))
        if fits_watchlist
        else None
    )
    system = trainer.fit(frozenset())
    write_recogniser(folder, recogniser)
    write_system(folder, recipe.system, system, calibration, replace(shipped, watchlist=fitted or shipped.watchlist))
    return Trained(recogniser, utterances, calibration, trials, fitted)


def _new_recogniser(utterances: Sequence[Utterance], vocabulary: Vocabulary, recipe: Recipe) -> BuiltInRecogniser:
    unheard = corpus.held_out(utterances)
    lessons = [utterance for utterance in utterances if utterance.speaker not in unheard]
    steps = recipe.steps or int(np.clip(_STEPS_PER_WORD * word_count(lessons), _FEWEST_STEPS, _MOST_STEPS))
    return train_recogniser(lessons, vocabulary, recipe.noises, steps, recipe.seed)


def _largest_source(speakers: Iterable[str]) -> int:
    return max(Counter(map(corpus.source_of, speakers)).values(), default=0)


def _check_amount(utterances: Sequence[Utterance], needs_recogniser: bool, aliases: Sequence[Alias]) -> None:
    most = _largest_source(corpus.callers(utterances))
    if most < _FEWEST_CALLERS:
        raise InputError(
            f"too little speech: calibration needs {_FEWEST_CALLERS} speakers from one source who each say "
            f"{corpus.WORDS_TO_BE_A_CALLER} digits or more, and there are {most}. A good model needs about 40"
        )
    takes = Counter(word for own in corpus.digit_speech(utterances).values() for each in own for word in each.words)
    names = list(DIGITS)
    if needs_recogniser:
        takes = Counter(word for utterance in utterances for word in utterance.words)
        names += [spellings[0] for _, spellings in aliases]
    if scarce := [name for word, name in enumerate(names) if takes[word] < _FEWEST_TAKES]:
        raise InputError(f"too little speech: fewer than {_FEWEST_TAKES} takes of {', '.join(scarce)}")
