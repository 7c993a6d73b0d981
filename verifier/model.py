"""A model's folder: `model.json`, the recogniser's `acoustic.onnx`, and one `SYSTEM.npz` for each scoring system.

A model's id is a digest of its `SYSTEM.npz`. Each system's `Thresholds` are kept in `model.json`, so that they can be
fitted again without making stored voiceprints and evidence useless.
"""

import io
import json
import zipfile
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config

from verifier.asr.acoustic import AcousticModel, digest
from verifier.asr.recogniser import BuiltInRecogniser, Recogniser
from verifier.asr.vocabulary import Vocabulary
from verifier.calibration import Calibration, Floor, LeastLikeness, WatchlistCalibration
from verifier.errors import InputError
from verifier.formats.atomic import replacing
from verifier.systems.base import System, system_loader
from verifier.systems.embedding import WithEmbedding

SHIPPED_MODEL = Path(__file__).parent / "models" / "english"
FORMAT = 1
_MANIFEST, _ACOUSTIC = "model.json", "acoustic.onnx"
# Releases 0.1.0 and 0.2.0 wrote neither into a folder, and such folders go on deciding as they did.
_FORMER_FLOOR, _FORMER_WATCHLIST = Floor(0.022, 3.2), WatchlistCalibration((1.87, -8.81, 14.63, -3.96), 2.7, -4)


@with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Thresholds:
    floor: Floor
    watchlist: WatchlistCalibration
    least_likeness: LeastLikeness


@dataclass(frozen=True, eq=False)
class Model:
    id: str  # changes whenever voiceprints must be rebuilt
    recogniser: BuiltInRecogniser
    front_end: Recogniser  # hears the callers: that recogniser, unless another is chosen
    system: System
    calibration: Calibration
    watchlist: WatchlistCalibration
    least_likeness: LeastLikeness


def read_model(folder: Path, system: str) -> Model:
    load = system_loader(system)
    recogniser = read_recogniser(folder)
    path = model_files(folder, system)[-1]
    if not path.is_file():
        raise InputError(f"{folder}: has no {system!r} system; make one with `dopline train --system {system}`")
    stored = path.read_bytes()
    thresholds = read_thresholds(folder, system)
    try:
        arrays = dict(np.load(io.BytesIO(stored), allow_pickle=False))
        calibration = Calibration(arrays.pop("calibration_weights"), arrays.pop("calibration_tails"), thresholds.floor)
        trained_with = str(arrays.pop("recogniser"))
        loaded = WithEmbedding(load(arrays), arrays) if "embedding_onnx" in arrays else load(arrays)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged, or not a model ({error})") from error
    if trained_with != recogniser.acoustic.id:
        raise InputError(f"{path}: was trained with another {_ACOUSTIC}; train it again")
    model_id = f"{system}-{digest(stored)}"
    return Model(model_id, recogniser, recogniser, loaded, calibration, thresholds.watchlist, thresholds.least_likeness)


def read_thresholds(folder: Path, system: str) -> Thresholds:
    try:
        if (stated := _manifest(folder).get("systems", {}).get(system)) is not None or folder == SHIPPED_MODEL:
            return TypeAdapter(Thresholds).validate_json(json.dumps(stated))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{folder / _MANIFEST}: the thresholds of {system!r} are damaged: {error}") from error
    return replace(read_thresholds(SHIPPED_MODEL, system), floor=_FORMER_FLOOR, watchlist=_FORMER_WATCHLIST)


def model_files(folder: Path, system: str) -> list[Path]:
    return [folder / name for name in (_MANIFEST, _ACOUSTIC, f"{system}.npz")]


def holds_recogniser(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def read_recogniser(folder: Path) -> BuiltInRecogniser:
    if not holds_recogniser(folder):
        raise InputError(f"{folder}: is not a model's folder, since it has no {_MANIFEST}")
    try:
        manifest = _manifest(folder)
        if manifest["format"] != FORMAT:
            raise ValueError(f"it has format {manifest['format']}, and this release reads {FORMAT}")
        onnx = (folder / _ACOUSTIC).read_bytes()
        if digest(onnx) != manifest["acoustic"]:
            raise ValueError(f"{_ACOUSTIC} is damaged or belongs to another model")
        return BuiltInRecogniser(AcousticModel(onnx, manifest.get("id")), Vocabulary(manifest["aliases"]))
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise InputError(f"{folder}: cannot be read as a model: {error}") from error


def write_recogniser(folder: Path, recogniser: BuiltInRecogniser) -> None:
    acoustic = recogniser.acoustic
    aliases = recogniser.vocabulary.aliases
    manifest = {"format": FORMAT, "aliases": aliases, "acoustic": digest(acoustic.onnx), "id": acoustic.id}
    with suppress(OSError, ValueError, KeyError, TypeError):  # the folder may be new, or damaged
        manifest["systems"] = _manifest(folder)["systems"]
    _write(folder / _ACOUSTIC, acoustic.onnx)
    _write_manifest(folder, manifest)


def write_system(folder: Path, name: str, system: System, calibration: Calibration, thresholds: Thresholds) -> None:
    """Add a system to a folder that holds the recogniser it was trained with."""
    arrays: dict[str, Any] = {
        **system.arrays,
        "calibration_weights": calibration.weights,
        "calibration_tails": calibration.tails,
        "recogniser": read_recogniser(folder).acoustic.id,
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    _write(model_files(folder, name)[-1], buffer.getvalue())
    write_thresholds(folder, name, thresholds)


def write_thresholds(folder: Path, system: str, thresholds: Thresholds) -> None:
    manifest = _manifest(folder)
    manifest.setdefault("systems", {})[system] = asdict(thresholds)
    _write_manifest(folder, manifest)


def _manifest(folder: Path) -> Any:
    return json.loads((folder / _MANIFEST).read_bytes())


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    _write(folder / _MANIFEST, (json.dumps(manifest, indent=2) + "\n").encode())


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
