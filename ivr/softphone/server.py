"""Answers softphones over a WebSocket, with the session and the driver that answer a PBX."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from starlette.websockets import WebSocket, WebSocketDisconnect

from ivr.audio import FRAME
from ivr.audio.prompts import PromptSet
from ivr.results import CallRequest
from ivr.session import Session
from ivr.session.actions import Action
from ivr.session.events import Audio, Event, HungUp, KeyPress, Listener, Tick
from ivr.settings import CallSettings
from ivr.softphone.messages import KEYS, Payload, describe, note, read_dialling
from ivr.store import Store
from ivr.telephony.audiosocket import Allowance
from ivr.telephony.driver import Driver, StartJob
from verifier.audio import Seconds
from verifier.errors import InputError

MOST_CALLS = 8
_LAST_WORDS: Seconds = 2
_TIME_TO_DIAL: Seconds = 10


async def receive(socket: WebSocket) -> Payload | None:
    """The next message, or None once the softphone has gone."""
    message = await socket.receive()
    if message["type"] != "websocket.receive":
        return None
    return message["text"] if message.get("text") is not None else message["bytes"]  # type: ignore[no-any-return]


class _Outbox(asyncio.Queue[Payload | None]):
    """Prompts go whole, and the softphone paces them, so a busy server never makes one stutter."""

    def apply(self, action: Action) -> None:
        for message in describe(action):
            self.put_nowait(message)


class SoftphoneLeg:
    """A softphone's call, as the driver sees it. Use with `async with`, around a `Driver`."""

    def __init__(self, socket: WebSocket) -> None:
        self.listener: Listener | None = None
        self.is_open = True
        self.playout = _Outbox()
        self._socket = socket
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> "SoftphoneLeg":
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
                self.tell(KeyPress(message))
            else:
                self.playout.put_nowait(note("refused", why="a message was neither 16-bit audio nor a key"))
                break
        self.is_open = False
        self.tell(HungUp())

    async def _tick(self) -> None:
        while self.is_open:
            self.tell(Tick())
            await asyncio.sleep(FRAME)


class SoftphoneServer:
    def __init__(self, settings: CallSettings, prompts: PromptSet) -> None:
        self.live: dict[str, CallRequest] = {}  # by id
        self._settings = settings
        self._prompts = prompts

    async def answer(self, socket: WebSocket, store: Store, start_job: StartJob) -> None:
        """Accepts the socket, conducts one call and closes it. `store` acts as the user or token that rings."""
        await socket.accept()
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):  # it has gone, or never dialled
            try:
                if (message := await asyncio.wait_for(receive(socket), _TIME_TO_DIAL)) is not None:
                    request = replace(read_dialling(message), placed_by=store.database.credential)
                    await self._conduct(socket, request, store, start_job)
            except InputError as error:
                await socket.send_text(note("refused", why=str(error)))
            await socket.close()

    async def _conduct(self, socket: WebSocket, request: CallRequest, store: Store, start_job: StartJob) -> None:
        if len(self.live) >= MOST_CALLS:
            raise InputError(f"{MOST_CALLS} test calls are in progress, which is the limit")
        self.live[request.call_id] = request
        try:
            detail = f"{request.purpose}{', vouched for' if request.vouched else ''}"
            await asyncio.to_thread(store.audit.note, "test-call", None, request.call_id, detail)
            async with SoftphoneLeg(socket) as leg:
                session = Session(request, self._settings, self._prompts)
                await Driver(leg, session, start_job, lambda action: None).run()
        finally:
            del self.live[request.call_id]
