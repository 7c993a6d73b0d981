"""The face of `dopline phone`: keys from the terminal, a transcript, and a level meter."""

import asyncio
import math
import os
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from ivr.results import Purpose, Result
from ivr.softphone.handset import Handset
from ivr.softphone.messages import KEYS, Dialling, Number
from ivr.softphone.sound_card import Device, SoundCard
from verifier.audio import Decibels, from_pcm

_PURPOSES = {"e": Purpose.ENROL, "v": Purpose.VERIFY}
_QUIT, _HANG_UP, _END_OF_INPUT = "q", "h", ""
_FIRST_ACCOUNT = 1001
_METER_WIDTH = 30
_FLOOR: Decibels = -60
_FALL: Decibels = 1.5  # for each piece of audio
_TOO_LOUD: Decibels = -6
_CLEAR_LINE = "\r\x1b[K"


class Panel:
    def __init__(
        self,
        card: SoundCard,
        microphone: Device,
        speaker: Device,
        number: Number,
        account: str,
        policy: str,
        is_scratch: bool,
    ) -> None:
        self._handset = Handset(card, microphone, speaker, self._show_note, self._show_level)
        self._number = number
        self._account = account
        self._policy = policy
        self._is_scratch = is_scratch
        self._enrolled = 0
        self._choices: asyncio.Queue[str] = asyncio.Queue()
        self._in_call = False
        self._level = self._loudest = _FLOOR

    async def run(self) -> None:
        with _reading_keys(self._take_key):
            while True:
                self._print("\nPress e to enrol, v to verify, or q to quit.")
                if (choice := await self._choices.get()) not in _PURPOSES:
                    return
                if self._is_scratch and not self._enrolled and _PURPOSES[choice] is Purpose.VERIFY:
                    self._print("Enrol a voice first.")
                else:
                    await self._call(_PURPOSES[choice])

    async def _call(self, purpose: Purpose) -> None:
        vouched = self._is_scratch and purpose is Purpose.ENROL
        # Each voice on a scratch server gets an account of its own, so none waits for review.
        account = self._account or (str(_FIRST_ACCOUNT + self._enrolled - 1 + vouched) if self._is_scratch else "")
        self._print("Ringing. Keys 0-9, * and # (or Enter) are the keypad, and h hangs up.")
        self._in_call, self._loudest = True, _FLOOR
        try:
            await self._handset.call(self._number, Dialling(purpose, account, vouched, self._policy))
        finally:
            self._in_call = False
            self._print("The call has ended.")
        if self._loudest <= _FLOOR:
            self._print("The microphone was silent throughout. Unmute it, or choose another: see --devices.")

    def _take_key(self, key: str) -> None:
        key = "#" if key in ("\r", "\n") else key.lower()
        if key in (_QUIT, _END_OF_INPUT) or (key in _PURPOSES and not self._in_call):
            self._choices.put_nowait(key)
        if self._in_call and key in (_HANG_UP, _QUIT):
            self._handset.hang_up()
        elif self._in_call and key in KEYS:
            self._handset.press(key)

    def _show_note(self, note: dict[str, Any]) -> None:
        match note["kind"]:
            case "prompt":
                self._print(f"  Dopline  {' '.join(note['digits']) or note['text']}")
            case "heard":
                check = "" if note["check"] == "match" else f"  ({note['check']})"
                self._print(f"  you      {' '.join(note['heard']) or '...'}{check}")
            case "scored":
                self._print(f"           score over {note['digits']} digits {note['score']:+.1f}: {note['decision']}")
            case "decided":
                self._enrolled += note["result"] == Result.ENROLLED
                self._print(f"  {note['result'].upper()} ({note['reason']}). {note['why']}")
                self._print(f"  {self._number.url.rstrip('/')}/call?id={note['call_id']}")
            case "refused":
                self._print(f"The call was refused: {note['why']}.")

    def _show_level(self, pcm: bytes) -> None:
        level = 10 * math.log10(float(np.square(from_pcm(pcm)).mean()) + 1e-10)
        self._level, self._loudest = max(level, self._level - _FALL, _FLOOR), max(level, self._loudest)
        if sys.stdout.isatty():
            bar = "#" * round(_METER_WIDTH * (1 - self._level / _FLOOR))
            warning = "  too loud" if self._level > _TOO_LOUD else ""
            print(f"{_CLEAR_LINE}  mic      [{bar:{_METER_WIDTH}}] {self._level:3.0f} dB{warning}", end="", flush=True)

    def _print(self, text: str) -> None:
        print(f"{_CLEAR_LINE if sys.stdout.isatty() else ''}{text}", flush=True)


@contextmanager
def _reading_keys(take: Callable[[str], None]) -> Iterator[None]:
    """Each as it is pressed, unechoed, since it may be part of a code. Then an empty one, if the input ends."""
    loop, stdin = asyncio.get_running_loop(), sys.stdin.fileno()

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while key := os.read(stdin, 1):
                    loop.call_soon_threadsafe(take, key.decode("latin-1"))
            loop.call_soon_threadsafe(take, _END_OF_INPUT)

    with ExitStack() as terminal:
        if os.isatty(stdin):
            terminal.callback(termios.tcsetattr, stdin, termios.TCSADRAIN, termios.tcgetattr(stdin))
            tty.setcbreak(stdin)
        threading.Thread(target=read, name="keys", daemon=True).start()
        yield
