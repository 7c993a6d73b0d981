"""The HTTP listener, for any ASGI application. Plain text is only for loopback and the trusted networks."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ivr.network import HttpSettings, join_address
from ivr.telephony.door import listen_on
from verifier.errors import InputError

_MOST_CONNECTIONS = 500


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
