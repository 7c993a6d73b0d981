"""The listening socket, which the workers share with one another and with their parent."""

import asyncio
import logging
import socket
from collections.abc import Callable

from verifier.audio import Seconds
from verifier.errors import InputError

_LONGEST_HESITATION: Seconds = 0.02
_AT_A_TIME = 16
_AFTER_FAILURE: Seconds = 0.5

log = logging.getLogger(__name__)


def listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error


class Door:
    """The fuller a worker is, from 0 to 1, the longer it hesitates, so a call goes to the one with most room."""

    def __init__(
        self,
        listener: socket.socket,
        admit: Callable[[socket.socket, str], None],
        fullness: Callable[[], float],
        may_take: Callable[[], bool],
    ) -> None:
        self.port = int(listener.getsockname()[1])
        self._listener = listener
        self._admit = admit
        self._fullness = fullness
        self._may_take = may_take
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        listener.setblocking(False)

    def open(self) -> None:
        self._loop.add_reader(self._listener, self._hesitate)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener)
            self._listener.close()

    def _hesitate(self) -> None:
        self._loop.remove_reader(self._listener)
        self._timer = self._loop.call_later(self._fullness() * _LONGEST_HESITATION, self._accept)

    def _accept(self) -> None:
        if not self._may_take():
            self._timer = self._loop.call_later(_LONGEST_HESITATION, self.open)
            return
        try:
            for _ in range(_AT_A_TIME):
                connection, address = self._listener.accept()
                self._admit(connection, address[0])
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:
            log.error("cannot take a call: %s", error.strerror)
            self._timer = self._loop.call_later(_AFTER_FAILURE, self.open)
            return
        self.open()
