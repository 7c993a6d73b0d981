"""Tells which prompts were played from the audio alone, for callers whose server is in another process.

It matches bytes, so it works over AudioSocket and not through a codec.
"""

from ivr.audio import FRAME_BYTES
from ivr.audio.prompts import PromptSet
from ivr.session.actions import Play, Question
from verifier.types import DIGITS

_PAUSE = bytes(6 * FRAME_BYTES)  # longer than that between the digits of a group
_KEPT_BYTES = 500 * FRAME_BYTES
_QUESTIONS = {"ask-account": Question.ACCOUNT, "ask-code": Question.CODE, "ask-consent": Question.CONSENT}


class Ear:
    def __init__(self, prompts: PromptSet) -> None:
        self._sounds = {name: prompts.recordings[name].strip(b"\0") for name in (*DIGITS, *_QUESTIONS)}

    def hear(self, heard: bytearray, pcm: bytes) -> Play | None:
        """The question that has just ended. `heard` is one call's audio since its last pause."""
        if not heard and _PAUSE.startswith(pcm):
            return None
        heard += pcm
        if not heard.endswith(_PAUSE):
            del heard[:-_KEPT_BYTES]
            return None
        sound, names = bytes(heard), list[str]()
        heard.clear()
        while name := self._ending_of(sound := sound.rstrip(b"\0")):
            names.insert(0, name)
            sound = sound[: -len(self._sounds[name])]
        if not names:
            return None
        asks = _QUESTIONS.get(names[-1], Question.DIGITS)
        return Play("", b"", asks, "".join(names) if asks is Question.DIGITS else "")

    def _ending_of(self, sound: bytes) -> str:
        return next((name for name, whole in self._sounds.items() if sound.endswith(whole[-FRAME_BYTES:])), "")
