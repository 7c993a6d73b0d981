"""The HTTP listener, for any ASGI application. Plain text is only for loopback and the trusted networks."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from ivr.network import HttpSettings, join_address
from ivr.telephony.door import listen_on
from verifier.audio import Seconds
from verifier.errors import InputError

LONGEST_STALL: Seconds = 30
_MOST_CONNECTIONS = 500


class _Connection(H11Protocol):
    """Closes when a request stalls. Uvicorn would wait for ever, until such peers held every place."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()

    def data_received(self, data: bytes) -> None:
        self._heard = True
        super().data_received(data)

    def _check(self) -> None:
        if self.transport.is_closing() or self.transport.get_protocol() is not self:  # it may be a WebSocket by now
            return
        is_their_turn = self.cycle is None or self.cycle.more_body or self.cycle.response_complete
        if is_their_turn and not self._heard:
            self.transport.close()
        else:
            self._wait()

    def _wait(self) -> None:
        self._heard = False
        self._next_check = self.loop.call_later(LONGEST_STALL, self._check)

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
