"""The named lines that simulated callers ring on."""

from dataclasses import dataclass

from verifier.audio import Decibels, Seconds
from verifier.audio.channel import Line, LineKind

_G711 = ("ulaw", "alaw")

LINES = {
    "clean": LineKind(),
    "landline": LineKind(signal_to_noise=(30, 40), colouring=2, codecs=_G711, gain=(-6, 3)),
    "mobile": LineKind(
        reverberation=(0.1, 0.4),
        signal_to_noise=(18, 30),
        colouring=4,
        codecs=("gsm", "opus"),
        packet_loss=(0, 0.02),
        gain=(-9, 3),
    ),
    "noisy": LineKind(reverberation=(0.1, 0.5), signal_to_noise=(12, 20), colouring=3, codecs=_G711, gain=(-6, 3)),
    "lossy": LineKind(
        signal_to_noise=(25, 35), colouring=2, codecs=(*_G711, "opus"), packet_loss=(0.03, 0.08), gain=(-6, 3)
    ),
}


@dataclass(frozen=True)
class Echo:
    """Our prompts coming back, from a speakerphone or a hybrid."""

    delay: Seconds
    loss: Decibels
    path: Line
