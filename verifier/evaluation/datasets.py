"""Tables for a folder whose files are named DIGIT_SPEAKER_TAKE, as in AudioMNIST and the Free Spoken Digit Dataset."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verifier.audio import SAMPLE_RATE
from verifier.audio.files import AUDIO_SUFFIXES, read_audio, write_audio
from verifier.decision import OperatingPoint
from verifier.errors import InputError
from verifier.formats.tables import write_table
from verifier.progress import progress

_ENROLMENT_TAKES = 5
_MOST_ATTEMPTS, _MOST_VICTIMS = 20, 20
_PAUSE = SAMPLE_RATE // 10


@dataclass(frozen=True)
class _Word:
    path: Path
    digit: str
    use: str


def write_tables(folder: Path, output: Path) -> dict[str, int]:
    """Returns each table's number of rows. An attempt is six test words of one speaker, joined in `attempts/`."""
    speakers = _find_words(folder)
    sexes = _read_sexes(folder)
    if output.exists() and any(output.iterdir()):
        raise InputError(f"{output}: is not empty; name a new folder")
    names = {speaker: sexes.get(speaker, "") + speaker for speaker in speakers}
    peers: dict[str, list[str]] = defaultdict(list)
    for speaker in speakers:
        peers[sexes.get(speaker, "")].append(names[speaker])
    (output / "attempts").mkdir(parents=True)
    rng = np.random.default_rng(0)
    place = output.resolve()
    words = [[names[s], os.path.relpath(w.path, place), w.digit, w.use] for s, own in speakers.items() for w in own]
    trials = []
    for speaker in progress(speakers, "attempts"):
        name = names[speaker]
        others = [each for each in peers[sexes.get(speaker, "")] if each != names[speaker]]
        victims = [others[index] for index in rng.permutation(len(others))[:_MOST_VICTIMS]]
        for path, digits in _write_attempts(name, speakers[speaker], output, rng):
            trials += [
                [each, path, digits, "impostor" if each != name else "target", name] for each in (name, *victims)
            ]
    tables = {
        "words.csv": (["speaker", "path", "digits", "use"], words),
        "enrol.csv": (["account", "path", "digits"], [row[:3] for row in words if row[3] == "enrol"]),
        "trials.csv": (["account", "path", "digits", "label", "speaker"], trials),
    }
    for name, (headings, rows) in tables.items():
        write_table(output / name, headings, rows)
    return {name: len(rows) for name, (_, rows) in tables.items()}


def _find_words(folder: Path) -> dict[str, list[_Word]]:
    takes: dict[tuple[str, str], dict[int, Path]] = defaultdict(dict)
    for path in sorted(folder.resolve().rglob("[0-9]_*_*")):
        named = re.fullmatch(r"([0-9])_([\w-]+)_([0-9]+)", path.stem) if path.suffix.lower() in AUDIO_SUFFIXES else None
        if named and (twin := takes[named[2], named[1]].setdefault(int(named[3]), path)) != path:
            raise InputError(f"{path}: is the same take as {twin}; keep one of them")
    if not takes:
        raise InputError(f"{folder}: holds no recordings named like 7_jackson_32.wav")
    speakers = defaultdict(list)
    for (speaker, digit), paths in sorted(takes.items()):
        enrolled = min(_ENROLMENT_TAKES, (len(paths) + 1) // 2)
        for index, take in enumerate(sorted(paths)):
            speakers[speaker].append(_Word(paths[take], digit, "enrol" if index < enrolled else "test"))
    return speakers


def _read_sexes(folder: Path) -> Mapping[str, str]:
    """ "f" or "m", from AudioMNIST's notes on its speakers."""
    if (path := next(folder.rglob("audioMNIST_meta.txt"), None)) is None:
        return {}
    try:
        return {
            name: {"female": "f", "male": "m"}[notes["gender"]] for name, notes in json.loads(path.read_bytes()).items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: does not give each speaker's gender as AudioMNIST does") from error


def _write_attempts(
    name: str, own: Sequence[_Word], output: Path, rng: np.random.Generator
) -> Iterator[tuple[str, str]]:
    unused = [own[i] for i in rng.permutation(len(own)) if own[i].use == "test"]
    length = OperatingPoint.min_digits
    for number in range(min(_MOST_ATTEMPTS, len(unused) // length)):
        said = unused[number * length : (number + 1) * length]
        path = f"attempts/{name}-{number}.flac"
        write_audio(output / path, np.concatenate([np.pad(read_audio(word.path), _PAUSE) for word in said]))
        yield path, " ".join(word.digit for word in said)
