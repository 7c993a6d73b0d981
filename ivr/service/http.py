"""The HTTP listener, for any ASGI application. Plain text is only for loopback and the trusted networks."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from ivr.settings import HttpSettings, join_address
from ivr.telephony.server import listen_on
from verifier.audio import Seconds
from verifier.errors import InputError

LONGEST_STALL: Seconds = 30
SLOWEST_RATE = 500  # bytes a second
_CHECK_INTERVAL: Seconds = 1
_MOST_CONNECTIONS = 500
_LARGEST_WEBSOCKET_MESSAGE = 1 << 20
_TOO_SLOW = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class _Connection(H11Protocol):
    """Closes when a request stalls or trickles. Uvicorn would wait for ever, until such peers held every place.

    Waiting for the peer uses up its `_patience`, and what it sends earns some back, up to LONGEST_STALL.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience = LONGEST_STALL
        self._next_check = self.loop.call_later(_CHECK_INTERVAL, self._check)

    def data_received(self, data: bytes) -> None:
        self._patience = min(self._patience + len(data) / SLOWEST_RATE, LONGEST_STALL)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._patience = LONGEST_STALL
        super().on_response_complete()

    def _check(self) -> None:
        if self.transport.is_closing() or self.transport.get_protocol() is not self:  # it may be a WebSocket by now
            return
        is_their_turn = self.cycle is None or self.cycle.more_body or self.cycle.response_complete
        if is_their_turn and not self.flow.read_paused:
            self._patience -= _CHECK_INTERVAL
        if self._patience > 0:
            self._next_check = self.loop.call_later(_CHECK_INTERVAL, self._check)
            return
        if self.cycle is None or not self.cycle.response_started:
            self.transport.write(_TOO_SLOW)
        self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Health must still answer while calls finish, so signals are not this server's."""
        yield


@asynccontextmanager
async def serving_http(app: ASGIApp, settings: HttpSettings, trusts: Callable[[str], bool]) -> AsyncIterator[str]:
    """Gives its URL."""
    config = uvicorn.Config(
        app if settings.certificate else _for_trusted_peers(app, trusts),
        ssl_certfile=settings.certificate,
        ssl_keyfile=settings.private_key,
        http=_Connection,
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        ws_max_size=_LARGEST_WEBSOCKET_MESSAGE,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        files = f"{settings.certificate} and {settings.private_key}"
        raise InputError(f"{files} must be a PEM certificate and its key: {error.strerror}") from error
    with listen_on(settings.host, settings.port) as listener:
        address = join_address(settings.host, listener.getsockname()[1])
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"{'https' if settings.certificate else 'http'}://{address}"
        finally:
            server.should_exit = True
            await serving


def _for_trusted_peers(app: ASGIApp, trusts: Callable[[str], bool]) -> ASGIApp:
    refusal = PlainTextResponse("Plain HTTP is only for loopback and [server] trusted_networks.\n", 403)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope["client"] and trusts(scope["client"][0]) else refusal)(scope, receive, send)

    return guarded
