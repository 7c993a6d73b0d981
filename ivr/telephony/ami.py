"""One connection to Asterisk's manager interface, for asyncio, on top of the asterisk-ami package."""

import asyncio
import itertools
import socket
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from asterisk.ami import Action, AMIClient

from verifier.audio import Seconds

TIMEOUT: Seconds = 3
# The package splits fields with str.splitlines, so any of these in a caller's name could start a forged field.
_LINE_BREAKS = dict.fromkeys(map(ord, "\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"), "\ufffd")

Fields = Mapping[str, str]


class AmiError(Exception):
    """An action was not carried out, or may not have been."""


class AmiRefusal(AmiError):
    """Asterisk answered with an error."""


class _Client(AMIClient):  # type: ignore[misc]
    def __init__(self, host: str, port: int, on_closed: Callable[[], None], **listeners: Callable[..., None]) -> None:
        super().__init__(host, port, timeout=TIMEOUT, buffer_size=1 << 16, **listeners)
        self._on_closed = on_closed

    def listen(self) -> None:
        # However the reader ends, the connection's owner must learn of it. Idleness is no reason to end.
        with suppress(Exception):
            self._socket.settimeout(None)
            super().listen()
        self._on_closed()

    def _decode_pack(self, pack: bytes) -> str:
        return "\r\n".join(line.decode(errors="replace").translate(_LINE_BREAKS) for line in pack.split(b"\r\n"))

    def send(self, pack: object) -> None:
        self._socket.sendall(f"{pack}\r\n".encode())

    def open(self) -> str:
        """Connects, and returns the peer's address."""
        self.connect()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return str(self._socket.getpeername()[0])

    def interrupt(self) -> None:
        if self._socket is not None:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        self.interrupt()
        if self._thread is not None:
            self._thread.join(TIMEOUT)
        if self._socket is not None:
            self._socket.close()


class AmiConnection:
    """All blocking calls go through one thread, so actions are whole and in order. `on_event` runs on the loop."""

    def __init__(self, host: str, port: int, on_event: Callable[[str, Fields], None]) -> None:
        self.closed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._sender = ThreadPoolExecutor(1, "ami")
        self._action_ids = map(str, itertools.count())
        self._awaited: dict[str, asyncio.Future[Any]] = {}
        self._client = _Client(
            host,
            port,
            on_closed=lambda: self._on_loop(self._mark_closed),
            on_response=lambda source, response: self._on_loop(self._answered, response),
            on_event=lambda source, event: self._on_loop(on_event, event.name, event.keys),
        )

    async def open(self) -> str:
        """Returns the peer's address."""
        try:
            return await self._loop.run_in_executor(self._sender, self._client.open)
        except OSError as error:
            raise AmiError(error.strerror or str(error)) from error

    async def request(self, action: str, **fields: str) -> Fields:
        """The fields of a successful response."""
        if unfit := [name for name, value in fields.items() if not value.isprintable()]:
            raise AmiError(f"{action}: {unfit[0]} holds a line break or another control character")
        if action == "Setvar" and not fields.get("Channel", "").strip():
            raise AmiError("Setvar with no channel would set a global variable, which every call reads")
        if self.closed.is_set():
            raise AmiError("not connected")
        action_id = next(self._action_ids)
        answer = self._awaited[action_id] = self._loop.create_future()
        try:
            async with asyncio.timeout(TIMEOUT):
                packet = Action(action, {"ActionID": action_id, **fields})
                await self._loop.run_in_executor(self._sender, self._client.send, packet)
                response = await answer
        except OSError as error:
            raise AmiError(f"{action}: {error.strerror or 'no response'}") from error
        finally:
            del self._awaited[action_id]
        if response is None:
            raise AmiError("the connection was closed")
        if response.status != "Success":
            raise AmiRefusal(f"{action}: {response.keys.get('Message', response.status)}")
        return dict(response.keys)

    def close(self) -> None:
        self._mark_closed()
        self._client.interrupt()
        self._sender.submit(self._client.release)
        self._sender.shutdown(wait=False)

    def _on_loop(self, callback: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _answered(self, response: Any) -> None:
        answer = self._awaited.get(response.keys.get("ActionID"))
        if answer is not None and not answer.done():
            answer.set_result(response)

    def _mark_closed(self) -> None:
        self.closed.set()
        for answer in self._awaited.values():
            if not answer.done():
                answer.set_result(None)
