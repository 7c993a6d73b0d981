"""Audio as browsers, phones and programs that write to a pipe save it."""

import io
from types import SimpleNamespace

import av
import numpy as np
import soxr

# A file's name: its container, coding, rate, channels, and whether it is written to a pipe.
RECORDERS = {
    "browser.webm": ("webm", "libopus", 48000, 2, True),
    "saved.webm": ("webm", "libopus", 48000, 1, False),
    "phone.m4a": ("ipod", "aac", 44100, 2, False),
    "safari.mp4": ("mp4", "aac", 48000, 1, True),
    "piped.flac": ("flac", "flac", 8000, 1, True),
    "piped.wav": ("wav", "pcm_s16le", 16000, 1, True),
    "piped.mp3": ("mp3", "mp3", 16000, 1, True),
    "a.g722": ("g722", "g722", 16000, 1, False),
}


def recorded(samples, name):
    container, coding, rate, channels, is_piped = RECORDERS[name]
    buffer, layout = io.BytesIO(), "mono" if channels == 1 else "stereo"
    options = {"movflags": "empty_moov", "frag_duration": "1000000"} if container == "mp4" else {}
    frame = av.AudioFrame.from_ndarray(np.tile(soxr.resample(samples, 8000, rate), (channels, 1)), "fltp", layout)
    frame.sample_rate = rate
    frame.pts = 0
    with av.open(SimpleNamespace(write=buffer.write) if is_piped else buffer, "w", container, options) as file:
        stream = file.add_stream(coding, rate, layout=layout)
        file.mux([*stream.encode(frame), *stream.encode()])
    return buffer.getvalue()
