"""A model's folder: `model.json`, the recogniser's `acoustic.onnx`, and one `SYSTEM.npz` for each scoring system."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from verifier.acoustic import AcousticModel, digest
from verifier.calibration import Calibration
from verifier.embedding import WithEmbedding
from verifier.errors import InputError
from verifier.files import replacing
from verifier.recogniser import BuiltInRecogniser, Recogniser
from verifier.system import System, system_loader
from verifier.vocabulary import Vocabulary

SHIPPED_MODEL = Path(__file__).parent / "models" / "english"
FORMAT = 1
_MANIFEST, _ACOUSTIC = "model.json", "acoustic.onnx"


@dataclass(frozen=True, eq=False)
class Model:
    id: str  # changes whenever voiceprints must be rebuilt
    recogniser: BuiltInRecogniser
    front_end: Recogniser  # hears the callers: that recogniser, unless another is chosen
    system: System
    calibration: Calibration


def read_model(folder: Path, system: str) -> Model:
    load = system_loader(system)
    recogniser = read_recogniser(folder)
    path = model_files(folder, system)[-1]
    if not path.is_file():
        raise InputError(f"{folder}: has no {system!r} system; make one with `dopline train --system {system}`")
    stored = path.read_bytes()
    try:
        arrays = dict(np.load(io.BytesIO(stored), allow_pickle=False))
        calibration = Calibration(arrays.pop("calibration_weights"), arrays.pop("calibration_tails"))
        trained_with = str(arrays.pop("recogniser"))
        loaded = WithEmbedding(load(arrays), arrays) if "embedding_onnx" in arrays else load(arrays)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged, or not a model ({error})") from error
    if trained_with != recogniser.acoustic.id:
        raise InputError(f"{path}: was trained with another {_ACOUSTIC}; train it again")
    return Model(f"{system}-{digest(stored)}", recogniser, recogniser, loaded, calibration)


def model_files(folder: Path, system: str) -> list[Path]:
    return [folder / name for name in (_MANIFEST, _ACOUSTIC, f"{system}.npz")]


def holds_recogniser(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def read_recogniser(folder: Path) -> BuiltInRecogniser:
    if not holds_recogniser(folder):
        raise InputError(f"{folder}: is not a model's folder, since it has no {_MANIFEST}")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError(f"it has format {manifest['format']}, and this release reads {FORMAT}")
        onnx = (folder / _ACOUSTIC).read_bytes()
        if digest(onnx) != manifest["acoustic"]:
            raise ValueError(f"{_ACOUSTIC} is damaged or belongs to another model")
        return BuiltInRecogniser(AcousticModel(onnx, manifest.get("id")), Vocabulary(manifest["aliases"]))
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise InputError(f"{folder}: cannot be read as a model: {error}") from error


def write_recogniser(folder: Path, recogniser: BuiltInRecogniser) -> None:
    acoustic, aliases = recogniser.acoustic, recogniser.vocabulary.aliases
    manifest = {"format": FORMAT, "aliases": aliases, "acoustic": digest(acoustic.onnx), "id": acoustic.id}
    _write(folder / _ACOUSTIC, acoustic.onnx)
    _write(folder / _MANIFEST, (json.dumps(manifest, indent=2) + "\n").encode())


def write_system(folder: Path, name: str, system: System, calibration: Calibration) -> None:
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


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
