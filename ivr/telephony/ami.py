"""One connection to Asterisk's manager interface.

The asterisk-ami package writes and reads the messages. Its own socket and reader thread are not used: they have no
TLS, and die quietly when idle or on a caller's name that is not UTF-8.
"""

import asyncio
import itertools
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from asterisk.ami import Action, Event, Response

from ivr.settings import AmiSettings
from verifier.audio import Seconds
from verifier.errors import InputError

TIMEOUT: Seconds = 3
# The package splits fields with str.splitlines, so any of these in a caller's name could start a forged field.
_LINE_BREAKS = dict.fromkeys(map(ord, "\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"), "\ufffd")

Fields = Mapping[str, str]


class AmiError(Exception):
    """An action was not carried out, or may not have been."""


class AmiRefusal(AmiError):
    """Asterisk answered with an error, or is not who it should be."""


def client_tls(settings: AmiSettings) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=settings.ca_file) if settings.tls else None
    except OSError as error:
        raise InputError(f"{settings.ca_file}: not a readable PEM certificate: {error.strerror}") from error


class AmiConnection:
    def __init__(self, host: str, port: int, on_event: Callable[[str, Fields], None]) -> None:
        self.closed = asyncio.Event()
        self._host = host
        self._port = port
        self._on_event = on_event
        self._action_ids = map(str, itertools.count())
        self._awaited: dict[str, asyncio.Future[Any]] = {}
        self._writer: asyncio.StreamWriter | None = None

    async def open(self, tls: ssl.SSLContext | None = None) -> str:
        """Returns the peer's address."""
        try:
            async with asyncio.timeout(TIMEOUT):
                reader, self._writer = await asyncio.open_connection(self._host, self._port, ssl=tls)
                greeting = await reader.readline()
        except ssl.SSLCertVerificationError as error:
            raise AmiRefusal(f"its certificate is not trusted: {error.verify_message}") from error
        except (OSError, ValueError) as error:
            raise AmiError(str(error) or "no response") from error
        if not greeting.startswith(b"Asterisk Call Manager"):
            raise AmiError("it did not greet as AMI does")
        self._listening = asyncio.create_task(self._listen(reader))
        return str(self._writer.get_extra_info("peername")[0])

    async def request(self, action: str, **fields: str) -> Fields:
        """The fields of a successful response."""
        if unfit := [name for name, value in fields.items() if not value.isprintable()]:
            raise AmiError(f"{action}: {unfit[0]} holds a line break or another control character")
        if action == "Setvar" and not fields.get("Channel", "").strip():
            raise AmiError("Setvar with no channel would set a global variable, which every call reads")
        if self._writer is None or self.closed.is_set():
            raise AmiError("not connected")
        action_id = next(self._action_ids)
        answer = self._awaited[action_id] = asyncio.get_running_loop().create_future()
        try:
            self._writer.write(f"{Action(action, {'ActionID': action_id, **fields})}\r\n".encode())
            async with asyncio.timeout(TIMEOUT):
                response = await answer
        except TimeoutError as error:
            raise AmiError(f"{action}: no response") from error
        finally:
            del self._awaited[action_id]
        if response is None:
            raise AmiError("the connection was closed")
        if response.status != "Success":
            raise AmiRefusal(f"{action}: {response.keys.get('Message', response.status)}")
        return dict(response.keys)

    def close(self) -> None:
        self.closed.set()
        if self._writer:
            self._writer.transport.abort()
        for answer in self._awaited.values():
            if not answer.done():
                answer.set_result(None)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        """However it ends, the connection's owner learns of it. The reader holds at most 64 kB of one message."""
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                while True:
                    lines = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
                    self._take("\r\n".join(line.decode(errors="replace").translate(_LINE_BREAKS) for line in lines))
        finally:
            self.close()

    def _take(self, message: str) -> None:
        if Response.match(message):
            response = Response.read(message)
            answer = self._awaited.get(response.keys.get("ActionID"))
            if answer is not None and not answer.done():
                answer.set_result(response)
        elif Event.match(message):
            event = Event.read(message)
            self._on_event(event.name, event.keys)
