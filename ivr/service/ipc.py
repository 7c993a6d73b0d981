"""A child process: starting it, the messages that pass between it and its parent, and replacing it when it ends."""

import asyncio
import importlib
import logging
import os
import pickle
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Protocol, Self, cast

from verifier.audio import Seconds
from verifier.errors import DoplineError, InputError

_LENGTH_BYTES = 4
_BUFFER_BYTES = 1 << 20
_REUSE_FREED_MEMORY = {
    # Otherwise glibc gives each large array back to the kernel, and faults the next one in page by page.
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    # Otherwise each thread has a heap that creeps up to that thread's own peak.
    "MALLOC_ARENA_MAX": "1",
}

RESTART_INTERVAL: Seconds = 1  # at least, from one launch to the next

log = logging.getLogger(__name__)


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
    """One end of the socket between a parent and its child, for an event loop. A `Connection` can be the other end.

    The socket has no address, so only those two can write to it, and pickles are safe.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._unwritten: list[bytes] = []

    @classmethod
    async def over(cls, connection: socket.socket) -> Self:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        return cls(*await asyncio.open_connection(sock=connection, limit=_BUFFER_BYTES))

    @property
    def unsent_bytes(self) -> int:
        return self._writer.transport.get_write_buffer_size()

    def send(self, message: Message) -> None:
        """Messages go together when the loop is next free, since each write may hand the core to the other side."""
        if not self._unwritten:
            asyncio.get_running_loop().call_soon(self._write)
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._unwritten += len(data).to_bytes(_LENGTH_BYTES), data

    def _write(self) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(self._unwritten))
        self._unwritten.clear()

    async def receive(self) -> Message | None:
        """None once either side has closed."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return cast(Message, pickle.loads(await self._reader.readexactly(length)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._write()
        self._writer.close()


Launch = Callable[[], Awaitable[tuple[Child, Link]]]


async def spawn(module: str, orders: Message, *shared: socket.socket) -> tuple[Child, Link]:
    """The child runs `module.main(parent, orders, *shared)`, in a process group of its own, out of Ctrl-C's reach."""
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
    module, own, *shared = sys.argv[1:]

    def main(parent: Connection) -> None:
        orders = parent.recv()
        importlib.import_module(module).main(parent, orders, *(socket.socket(fileno=int(each)) for each in shared))

    live_as_child(main, int(own))


def live_as_child(main: Callable[[Connection], None], descriptor: int) -> None:
    parent = Connection(descriptor)
    with suppress(EOFError, ConnectionError):  # the parent has gone, or has closed the link
        try:
            main(parent)
        except (DoplineError, OSError) as error:
            parent.send(Failure(str(error)))
    os._exit(0)  # without waiting for a thread that is stuck on the database


class Supervisor:
    """A child is ready from its first message. One that is then silent for `longest_silence` is taken to be stuck."""

    child: Child  # the latest

    def __init__(
        self,
        name: str,
        launch: Launch,
        on_message: Callable[[Message], None],
        on_end: Callable[[], None],
        longest_silence: Seconds | None = None,
    ) -> None:
        self.link: Link | None = None  # while there is a child
        self.is_ready = False
        self.started = asyncio.Event()  # a child has been ready
        self.restarts = 0
        self._name = name
        self._launch = launch
        self._on_message = on_message
        self._on_end = on_end
        self._longest_silence = longest_silence
        self._stopping = False

    async def run(self) -> None:
        """Until it is told to stop. Raises InputError if the first child never becomes ready."""
        while not self._stopping:
            began = time.monotonic()
            try:
                cause = await self._run_child()
            except Exception as error:  # such as no memory or file descriptor to spare, which may pass
                cause = f"{self._name} could not be run: {error!r}"
            if self._stopping:
                return
            if not self.started.is_set():
                raise InputError(cause)
            log.error("%s ended, and will be replaced: %s", self._name, cause)
            self.restarts += 1
            await asyncio.sleep(began + RESTART_INTERVAL - time.monotonic())

    def drain(self) -> None:
        """Start no other child, and ask this one to end when its calls have."""
        self._stopping = True
        if self.link:
            with suppress(ProcessLookupError):
                self.child.terminate()

    def stop(self) -> None:
        """Start no other child. This one ends when it finds its link closed."""
        self._stopping = True
        if self.link:
            self.link.close()

    def kill_child(self) -> None:
        with suppress(ProcessLookupError):
            self.child.kill()

    async def _run_child(self) -> str:
        """Returns why it ended."""
        self.child, link = await self._launch()
        self.link = link
        if self._stopping:
            self.kill_child()
        try:
            cause = await self._follow(link)
        finally:
            self.link = None
            self.is_ready = False
            self._on_end()
            link.close()
            status = await self.child.wait()
        return cause or f"the exit status of {self._name} was {status}"

    async def _follow(self, link: Link) -> str | None:
        message = await link.receive()
        while message and not isinstance(message, Failure):
            self.is_ready = True
            self.started.set()
            self._on_message(message)
            try:
                async with asyncio.timeout(self._longest_silence):
                    message = await link.receive()
            except TimeoutError:
                self.kill_child()
                return f"it was stuck for {self._longest_silence:g} s"
        return message.cause if isinstance(message, Failure) else None
