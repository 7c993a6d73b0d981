"""A child process that starts as a copy of this one."""

import asyncio
import multiprocessing
import signal
import socket
from collections.abc import Awaitable, Callable

from ivr.link import Child, Link, live_as_child


class _Forked:
    def __init__(self, run: Callable[[], None]) -> None:
        self._process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
        self._process.start()
        self.pid = self._process.pid or 0

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()

    async def wait(self) -> int:
        await asyncio.to_thread(self._process.join)
        return self._process.exitcode or 0


async def fork_child(main: Callable[[Link], Awaitable[None]]) -> tuple[Child, Link]:
    ours, theirs = socket.socketpair()

    def run() -> None:
        ours.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        live_as_child(main, theirs)

    with theirs:
        child = _Forked(run)
    return child, await Link.over(ours)
