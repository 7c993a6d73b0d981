"""Keeps one child process running: a worker, or a worker's job process."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from ivr.link import Child, Failure, Launch, Link, Message
from verifier.audio import Seconds
from verifier.errors import InputError

RESTART_INTERVAL: Seconds = 1  # at least, from one launch to the next

log = logging.getLogger(__name__)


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
