"""Answers softphones, with the session and the driver that answer a PBX."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from starlette.websockets import WebSocket, WebSocketDisconnect

from ivr.results import CallRequest, Credential
from ivr.session import Session
from ivr.settings import CallSettings
from ivr.softphone.line import SoftLine, receive
from ivr.softphone.messages import note, read_dialling
from ivr.telephony.driver import Driver, StartJob
from prompts.catalogue import PromptSet
from verifier.audio import Seconds
from verifier.errors import InputError

MOST_CALLS = 8
_TIME_TO_DIAL: Seconds = 10


class Exchange:
    def __init__(self, start_job: StartJob, settings: CallSettings, prompts: PromptSet) -> None:
        self.live: dict[str, CallRequest] = {}  # by id
        self._start_job = start_job
        self._settings = settings
        self._prompts = prompts

    async def answer(
        self, socket: WebSocket, caller: Credential, admit: Callable[[CallRequest], Awaitable[None]]
    ) -> None:
        """One call on an accepted socket, which is then closed. `admit` may refuse it with an InputError."""
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):  # it has gone, or never dialled
            try:
                if (message := await asyncio.wait_for(receive(socket), _TIME_TO_DIAL)) is not None:
                    await self._conduct(socket, replace(read_dialling(message), placed_by=caller), admit)
            except InputError as error:
                await socket.send_text(note("refused", why=str(error)))
            await socket.close()

    async def _conduct(
        self, socket: WebSocket, request: CallRequest, admit: Callable[[CallRequest], Awaitable[None]]
    ) -> None:
        if len(self.live) >= MOST_CALLS:
            raise InputError(f"{MOST_CALLS} test calls are in progress, which is the limit")
        self.live[request.call_id] = request
        try:
            await admit(request)
            async with SoftLine(socket) as line:
                session = Session(request, self._settings, self._prompts)
                await Driver(line, session, self._start_job, lambda action: None).run()
        finally:
            del self.live[request.call_id]
