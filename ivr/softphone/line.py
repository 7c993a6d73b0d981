"""The server's end of a softphone's WebSocket, as a source of events and a sink for prompts."""

import asyncio
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from ivr.actions import Action
from ivr.events import Audio, Event, HungUp, Key, Listener, Tick
from ivr.playout import FRAME
from ivr.softphone.messages import KEYS, Message, describe, note
from ivr.telephony.allowance import Allowance
from verifier.audio import Seconds

_LAST_WORDS: Seconds = 2


async def receive(socket: WebSocket) -> Message | None:
    """None once the softphone has gone."""
    message = await socket.receive()
    if message["type"] != "websocket.receive":
        return None
    return message["text"] if message.get("text") is not None else message["bytes"]  # type: ignore[no-any-return]


class _Outbox(asyncio.Queue[Message | None]):
    """Prompts go whole, and the softphone paces them, so a busy server never makes one stutter."""

    def apply(self, action: Action) -> None:
        for message in describe(action):
            self.put_nowait(message)


class SoftLine:
    """Use with `async with`, around a `Driver`."""

    def __init__(self, socket: WebSocket) -> None:
        self.listener: Listener | None = None
        self.is_open = True
        self.playout = _Outbox()
        self._socket = socket
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> "SoftLine":
        self._sending = asyncio.create_task(self._send())
        self._tasks = [self._sending, asyncio.create_task(self._listen()), asyncio.create_task(self._tick())]
        return self

    async def __aexit__(self, *_: object) -> None:
        self.playout.put_nowait(None)
        try:
            await asyncio.wait([self._sending], timeout=_LAST_WORDS)
        finally:
            for task in self._tasks:
                task.cancel()

    def tell(self, event: Event) -> None:
        if self.listener:
            self.listener(event, self._loop.time())

    async def _send(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # it has gone, which `_listen` finds out too
            while (message := await self.playout.get()) is not None:
                await (
                    self._socket.send_text(message) if isinstance(message, str) else self._socket.send_bytes(message)
                )

    async def _listen(self) -> None:
        allowance = Allowance(self._loop.time())
        while (message := await receive(self._socket)) is not None:
            if not allowance.covers(len(message), 1, self._loop.time()):
                self.playout.put_nowait(note("refused", why="the audio comes far faster than real time"))
                break
            if isinstance(message, bytes) and len(message) % 2 == 0:
                self.tell(Audio(message))
            elif isinstance(message, str) and message in KEYS:
                self.tell(Key(message))
            else:
                self.playout.put_nowait(note("refused", why="a message was neither 16-bit audio nor a key"))
                break
        self.is_open = False
        self.tell(HungUp())

    async def _tick(self) -> None:
        while self.is_open:
            self.tell(Tick())
            await asyncio.sleep(FRAME)
