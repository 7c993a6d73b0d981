"""`dopline phone`: calls with this computer's microphone and speakers."""

import argparse
import asyncio
import json
import math
import os
import sys
import termios
import threading
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from ivr.admin.setup import open_store
from ivr.config import CONFIG_NAME, read_config
from ivr.results import Purpose, Result, check_account_name
from ivr.service.client import Endpoint, is_running, own_endpoint
from ivr.settings import ServerSettings
from ivr.softphone.messages import KEYS, PATH, Dialling, Payload
from ivr.softphone.sound_card import Device, SoundCard
from ivr.store import Role
from sim.rig.served import scratch_installation, scratch_server
from verifier.audio import Decibels, from_pcm
from verifier.errors import InputError

_PURPOSES = {"e": Purpose.ENROL, "v": Purpose.VERIFY}
_QUIT, _HANG_UP, _END_OF_INPUT = "q", "h", ""
_FIRST_ACCOUNT = 1001
_METER_WIDTH = 30
_FLOOR: Decibels = -60
_FALL: Decibels = 1.5  # for each piece of audio
_TOO_LOUD: Decibels = -6
_CLEAR_LINE = "\r\x1b[K"
_TIME_TO_ANSWER = 60  # seconds: the first call loads the model


async def use_phone(card: SoundCard, args: argparse.Namespace) -> None:
    microphone, speaker = card.choose("input", args.input), card.choose("output", args.output)
    account = args.account and check_account_name(args.account)
    print(f"Microphone: {microphone.name}. Speaker: {speaker.name}. Headphones work best.", flush=True)
    async with _chosen_server(args) as (server, is_scratch):
        if not is_scratch:
            print(f"Calls go to the server at {server.url}, and count as any others do.")
        await Phone(card, microphone, speaker, server, account, args.policy, is_scratch).run()


@asynccontextmanager
async def _chosen_server(args: argparse.Namespace) -> AsyncIterator[tuple[Endpoint, bool]]:
    """Another server, the installation's own or a scratch one, and whether it is the last of these."""
    has_config = args.config != Path(CONFIG_NAME) or args.config.exists()
    if args.server:
        yield _remote_endpoint(args.server), False
    elif not args.scratch and has_config and is_running(config := read_config(args.config)):
        with open_store(config) as store, own_endpoint(config, store, Role.ADMINISTRATOR) as server:
            yield server, False
    else:
        print("Starting a scratch server. Your voice stays on this computer, and is deleted when you quit.", flush=True)
        with scratch_installation() as path:
            async with scratch_server(path) as (scratch, invitation):
                print(invitation)
                yield Endpoint(scratch.url, scratch.token), True


def _remote_endpoint(url: str) -> Endpoint:
    if not (token := os.environ.get("DOPLINE_TOKEN", "").strip()):
        raise InputError("--server needs an administrator's token in DOPLINE_TOKEN; see `dopline tokens`")
    try:
        parts = urlsplit(url)
        scheme, host = parts.scheme, parts.hostname or ""
        parts.port  # noqa: B018 (reading it checks it)
    except ValueError:
        scheme = host = ""
    if not host or not (scheme == "https" or (scheme == "http" and ServerSettings().trusts(host))):
        raise InputError(f"--server must be like https://HOST:9093, or http:// on loopback, not {url!r}")
    if not (token.isascii() and token.isprintable()):
        raise InputError("DOPLINE_TOKEN does not hold a token")
    return Endpoint(parts.geturl(), token)


@dataclass
class Phone:
    """Keys from the terminal, a transcript and a level meter, at the caller's end of a softphone's WebSocket."""

    card: SoundCard
    microphone: Device
    speaker: Device
    server: Endpoint
    account: str
    policy: str
    is_scratch: bool

    def __post_init__(self) -> None:
        self._enrolled = 0
        self._choices: asyncio.Queue[str] = asyncio.Queue()
        self._unsent: asyncio.Queue[Payload | None] = asyncio.Queue()  # None hangs up
        self._in_call = False
        self._level = self._loudest = _FLOOR

    async def run(self) -> None:
        with _reading_keys(self._take_key):
            while True:
                self._print("\nPress e to enrol, v to verify, or q to quit.")
                if (choice := await self._choices.get()) not in _PURPOSES:
                    return
                if self.is_scratch and not self._enrolled and _PURPOSES[choice] is Purpose.VERIFY:
                    self._print("Enrol a voice first.")
                else:
                    await self._call(_PURPOSES[choice])

    async def _call(self, purpose: Purpose) -> None:
        vouched = self.is_scratch and purpose is Purpose.ENROL
        # Each voice on a scratch server gets an account of its own, so none waits for review.
        account = self.account or (str(_FIRST_ACCOUNT + self._enrolled - 1 + vouched) if self.is_scratch else "")
        self._print("Ringing. Keys 0-9, * and # (or Enter) are the keypad, and h hangs up.")
        self._in_call = True
        self._loudest = _FLOOR
        try:
            await self._talk(Dialling(purpose, account, vouched, self.policy))
        finally:
            self._in_call = False
            self._print("The call has ended.")
        if self._loudest <= _FLOOR:
            self._print("The microphone was silent throughout. Unmute it, or choose another: see --devices.")

    async def _talk(self, dialling: Dialling) -> None:
        """Until either end hangs up. The microphone is open only meanwhile."""
        loop = asyncio.get_running_loop()
        self._unsent = asyncio.Queue()

        def take(pcm: bytes) -> None:
            loop.call_soon_threadsafe(self._unsent.put_nowait, pcm)

        async with await _connect(self.server) as socket:
            with self.card.running(self.microphone, self.speaker, take), suppress(ConnectionClosed):
                await socket.send(dialling.as_message())
                sending = asyncio.create_task(self._send(socket))
                try:
                    async for message in socket:
                        if isinstance(message, bytes):
                            self.card.play(message)
                        else:
                            self._show_note(json.loads(message))
                finally:
                    sending.cancel()

    async def _send(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while (message := await self._unsent.get()) is not None:
                if isinstance(message, bytes) and message:
                    self._show_level(message)
                if message:
                    await socket.send(message)
            await socket.close()

    def _take_key(self, key: str) -> None:
        key = "#" if key in ("\r", "\n") else key.lower()
        if key in (_QUIT, _END_OF_INPUT) or (key in _PURPOSES and not self._in_call):
            self._choices.put_nowait(key)
        if self._in_call and key in (_HANG_UP, _QUIT):
            self._unsent.put_nowait(None)
        elif self._in_call and key in KEYS:
            self._unsent.put_nowait(key)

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
                self._print(f"  {self.server.url.rstrip('/')}/call?id={note['call_id']}")
            case "refused":
                self._print(f"The call was refused: {note['why']}.")

    def _show_level(self, pcm: bytes) -> None:
        level = 10 * math.log10(float(np.square(from_pcm(pcm)).mean()) + 1e-10)
        self._level = max(level, self._level - _FALL, _FLOOR)
        self._loudest = max(level, self._loudest)
        if sys.stdout.isatty():
            bar = "#" * round(_METER_WIDTH * (1 - self._level / _FLOOR))
            warning = "  too loud" if self._level > _TOO_LOUD else ""
            print(f"{_CLEAR_LINE}  mic      [{bar:{_METER_WIDTH}}] {self._level:3.0f} dB{warning}", end="", flush=True)

    def _print(self, text: str) -> None:
        print(f"{_CLEAR_LINE if sys.stdout.isatty() else ''}{text}", flush=True)


@contextmanager
def _reading_keys(take: Callable[[str], None]) -> Iterator[None]:
    """Gives `take` each key as it is pressed, unechoed, since it may be part of a code. Then "", if the input ends."""
    loop = asyncio.get_running_loop()
    stdin = sys.stdin.fileno()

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


async def _connect(server: Endpoint) -> ClientConnection:
    try:
        return await connect(
            "ws" + server.url.removeprefix("http").rstrip("/") + PATH,
            additional_headers={"Authorization": f"Bearer {server.token}"},
            compression=None,
            proxy=None,
            open_timeout=_TIME_TO_ANSWER,
            max_size=None,
            **({"ssl": server.tls} if server.tls else {}),  # type: ignore[arg-type]
        )
    except InvalidStatus as error:
        status = error.response.status_code
        raise InputError(f"{server.url} refused the call ({status}); it needs an administrator's token") from error
    except (OSError, WebSocketException) as error:
        raise InputError(f"cannot ring {server.url}: {error}") from error
