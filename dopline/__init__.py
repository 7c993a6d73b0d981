"""Check who is calling by their voice.

Each name is imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

from dopline.packages import require_own

require_own("verifier")
importlib.import_module("verifier")  # it turns telemetry off, before the program can import ONNX Runtime for itself

if TYPE_CHECKING:
    from dopline.installation import Installation as Installation
    from ivr.recordings.direct import Verdict as Verdict
    from ivr.store.errors import StoreError as StoreError
    from verifier.asr.free_speech import FreeSpeech as FreeSpeech
    from verifier.audio.files import read_audio as read_audio
    from verifier.decision import Decision as Decision
    from verifier.decision import OperatingPoint as OperatingPoint
    from verifier.engine import Verifier as Verifier
    from verifier.errors import InputError as InputError
    from verifier.evaluation.report import summarise as summarise
    from verifier.evaluation.trials import score_trials as score_trials
    from verifier.evaluation.trials import write_scores as write_scores
    from verifier.types import Take as Take
else:
    _MODULES = {
        "Decision": "verifier.decision",
        "FreeSpeech": "verifier.asr.free_speech",
        "InputError": "verifier.errors",
        "Installation": "dopline.installation",
        "OperatingPoint": "verifier.decision",
        "StoreError": "ivr.store.errors",
        "Take": "verifier.types",
        "Verdict": "ivr.recordings.direct",
        "Verifier": "verifier.engine",
        "read_audio": "verifier.audio.files",
        "score_trials": "verifier.evaluation.trials",
        "summarise": "verifier.evaluation.report",
        "write_scores": "verifier.evaluation.trials",
    }
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'dopline' has no attribute {name!r}")
        if not _MODULES[name].startswith("verifier."):
            require_own("ivr")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__():
        return __all__
