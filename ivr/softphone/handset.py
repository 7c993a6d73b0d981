"""The caller's end of a softphone's WebSocket, on a sound card."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from ivr.softphone.messages import PATH, Dialling, Number, Payload
from ivr.softphone.sound_card import Device, SoundCard
from verifier.errors import InputError

_TIME_TO_ANSWER = 60  # seconds: the first call loads the model


@dataclass
class Handset:
    card: SoundCard
    microphone: Device
    speaker: Device
    on_note: Callable[[dict[str, Any]], None]
    on_audio: Callable[[bytes], None]  # the microphone's, for a level meter
    _unsent: asyncio.Queue[Payload | None] = field(default_factory=asyncio.Queue)

    def press(self, key: str) -> None:
        self._unsent.put_nowait(key)

    def hang_up(self) -> None:
        self._unsent.put_nowait(None)

    async def call(self, number: Number, dialling: Dialling) -> None:
        """Until either end hangs up. The microphone is open only meanwhile."""
        loop, unsent = asyncio.get_running_loop(), asyncio.Queue[Payload | None]()
        self._unsent = unsent

        def take(pcm: bytes) -> None:
            loop.call_soon_threadsafe(unsent.put_nowait, pcm)

        async with await _connect(number) as socket:
            with self.card.running(self.microphone, self.speaker, take), suppress(ConnectionClosed):
                await socket.send(dialling.as_message())
                sending = asyncio.create_task(self._send(socket))
                try:
                    async for message in socket:
                        if isinstance(message, bytes):
                            self.card.play(message)
                        else:
                            self.on_note(json.loads(message))
                finally:
                    sending.cancel()

    async def _send(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while (message := await self._unsent.get()) is not None:
                if isinstance(message, bytes) and message:
                    self.on_audio(message)
                if message:
                    await socket.send(message)
            await socket.close()


async def _connect(number: Number) -> ClientConnection:
    try:
        return await connect(
            "ws" + number.url.removeprefix("http").rstrip("/") + PATH,
            additional_headers={"Authorization": f"Bearer {number.token}"},
            compression=None,
            proxy=None,
            open_timeout=_TIME_TO_ANSWER,
            max_size=None,
            **({"ssl": number.tls} if number.tls else {}),  # type: ignore[arg-type]
        )
    except InvalidStatus as error:
        status = error.response.status_code
        raise InputError(f"{number.url} refused the call ({status}); it needs an administrator's token") from error
    except (OSError, WebSocketException) as error:
        raise InputError(f"cannot ring {number.url}: {error}") from error
