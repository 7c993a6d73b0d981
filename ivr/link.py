"""A child process, and the messages that pass between it and its parent."""

import asyncio
import importlib
import os
import pickle
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self, cast

from verifier.errors import DoplineError

_LENGTH_BYTES = 4
_BUFFER_BYTES = 1 << 20
_REUSE_FREED_MEMORY = {
    # Otherwise glibc gives each large array back to the kernel, and faults the next one in page by page.
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    # Otherwise each thread has a heap that creeps up to that thread's own peak.
    "MALLOC_ARENA_MAX": "1",
}


class Message:
    """Whatever passes over a link."""


class Ready(Message):
    """From a child that has started, and has nothing else to say."""


@dataclass(frozen=True)
class Failure(Message):
    """The last from a child that cannot go on."""

    cause: str


class Child(Protocol):
    pid: int

    def terminate(self) -> None: ...

    def kill(self) -> None: ...

    async def wait(self) -> int: ...


class Link:
    """Its socket has no address, so only parent and child can write to it, and pickles are safe."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, connection: socket.socket) -> Self:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        return cls(*await asyncio.open_connection(sock=connection, limit=_BUFFER_BYTES))

    @property
    def unsent_bytes(self) -> int:
        return self._writer.transport.get_write_buffer_size()

    def send(self, message: Message) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._writer.write(len(data).to_bytes(_LENGTH_BYTES) + data)

    async def receive(self) -> Message | None:
        """None once either side has closed."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return cast(Message, pickle.loads(await self._reader.readexactly(length)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()

    async def wait_closed(self) -> None:
        with suppress(ConnectionError):
            await self._writer.wait_closed()


Launch = Callable[[], Awaitable[tuple[Child, Link]]]


async def spawn(module: str, orders: Message, *shared: socket.socket) -> tuple[Child, Link]:
    """The child awaits `module.main(link, orders, *shared)`, in a process group of its own, out of Ctrl-C's reach."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        descriptors = [each.fileno() for each in (theirs, *shared)]
        command = [sys.executable, "-P", "-c", f"import {__name__} as link; link.run_child()", module]
        process = await asyncio.create_subprocess_exec(
            *command,
            *map(str, descriptors),
            pass_fds=descriptors,
            process_group=0,
            env=_REUSE_FREED_MEMORY | dict(os.environ),
        )
        link = await Link.over(socket.socket(fileno=ours.detach()))
    link.send(orders)
    return process, link


def run_child() -> None:
    module, *descriptors = sys.argv[1:]
    connection, *shared = (socket.socket(fileno=int(each)) for each in descriptors)

    async def main(link: Link) -> None:
        if orders := await link.receive():
            await importlib.import_module(module).main(link, orders, *shared)

    live_as_child(main, connection)


def live_as_child(main: Callable[[Link], Awaitable[None]], connection: socket.socket) -> None:
    async def live() -> None:
        link = await Link.over(connection)
        try:
            await main(link)
        except (DoplineError, OSError) as error:
            link.send(Failure(str(error)))
        link.close()
        await link.wait_closed()

    asyncio.run(live())
    os._exit(0)  # without waiting for a thread that is stuck on the database
