"""As much of Asterisk's manager interface as the server uses."""

import asyncio
import secrets
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from ivr.results import CallRequest
from ivr.settings import AmiSettings
from ivr.telephony.pbx import EVENT


class StandInAmi:
    def __init__(self, version: str = "22.4.0") -> None:
        self.version = version
        self.variables: dict[str, dict[str, str]] = defaultdict(dict)  # by channel, in the order they were set
        self.settings = AmiSettings(port=0, secret=secrets.token_urlsafe())
        self._logged_in: set[asyncio.StreamWriter] = set()
        self._sessions: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    async def start(self) -> None:
        """A second start is on the same port, as when a PBX restarts."""
        self._listener = await asyncio.start_server(self._accept, self.settings.host, self.settings.port)
        self.settings = replace(self.settings, port=self._listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        self._listener.close()
        for writer in self._sessions:
            writer.transport.abort()
        await asyncio.gather(*self._sessions.values())

    def announce(self, request: CallRequest, channel: str, caller_name: bytes = b"") -> None:
        self.broadcast(
            f"Event: UserEvent\r\nChannel: {channel}\r\nCallerIDNum: {request.caller_id or '<unknown>'}\r\n".encode()
            + b"CallerIDName: "
            + caller_name
            + f"\r\nUserEvent: {EVENT}\r\nCallId: {request.call_id}\r\nPurpose: {request.purpose}\r\n"
            f"Vouched: {'yes' if request.vouched else 'no'}\r\nAccount: {quote(request.account)}\r\n"
            f"Policy: {quote(request.policy)}\r\n\r\n".encode()
        )

    def broadcast(self, data: bytes) -> None:
        for writer in self._logged_in:
            writer.write(data)

    def respond(self, action: dict[str, str]) -> str:
        if action["Action"] == "Login" and action["Secret"] != self.settings.secret:
            return "Error\r\nMessage: Authentication failed"
        if action["Action"] == "Getvar":
            return f"Success\r\nValue: {self.version}"
        if action["Action"] == "Setvar":
            self.variables[action["Channel"]][action["Variable"]] = action["Value"]
        return "Success"

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._sessions[writer] = asyncio.create_task(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"Asterisk Call Manager/11.0.0\r\n")
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
                action = dict(line.split(": ", 1) for line in lines)
                if response := self.respond(action):
                    writer.write(f"Response: {response}\r\nActionID: {action['ActionID']}\r\n\r\n".encode())
                if action["Action"] == "Login" and response == "Success":
                    self._logged_in.add(writer)
        self._logged_in.discard(writer)
        del self._sessions[writer]
        writer.close()
