"""The servers that a command can reach: the installation's own, another, or a scratch one."""

import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from urllib.parse import urlsplit

from ivr.admin.setup import open_store
from ivr.config import Config
from ivr.settings import ServerSettings, join_address
from ivr.softphone.messages import Number
from ivr.store import NotFound, Role, Store
from sim.rig.served import scratch_installation, scratch_server
from verifier.errors import InputError

_TOKEN_LIFETIME = timedelta(hours=12)  # in case the command is killed before it can revoke it
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _own_address(config: Config) -> tuple[str, int]:
    return _LOOPBACK.get(config.http.host, config.http.host), config.http.port


def is_running(config: Config) -> bool:
    with suppress(OSError), socket.create_connection(_own_address(config), timeout=2):
        return True
    return False


@contextmanager
def own_number(config: Config, store: Store, role: Role) -> Iterator[Number]:
    """Whoever can read the installation's key can issue a token, so this does that for them."""
    tls, name = None, f"command-{secrets.token_hex(4)}"
    if config.http.certificate:
        # Only this very certificate is trusted, whatever names it holds.
        tls = ssl.create_default_context(cafile=config.http.certificate)
        tls.check_hostname = False
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    url = f"{'https' if tls else 'http'}://{join_address(*_own_address(config))}"
    token = store.tokens.issue(name, role, _TOKEN_LIFETIME)
    try:
        yield Number(url, token, tls)
    finally:
        with suppress(NotFound):
            store.tokens.revoke(name)


@asynccontextmanager
async def administrators_number(config: Config) -> AsyncIterator[Number]:
    with open_store(config) as store, own_number(config, store, Role.ADMINISTRATOR) as number:
        yield number


def remote_number(url: str, token: str) -> Number:
    try:
        scheme, host = (parts := urlsplit(url)).scheme, parts.hostname or ""
        parts.port  # noqa: B018 (reading it checks it)
    except ValueError:
        scheme = host = ""
    if not host or not (scheme == "https" or (scheme == "http" and ServerSettings().trusts(host))):
        raise InputError(f"--server must be like https://HOST:9093, or http:// on loopback, not {url!r}")
    if not (token.isascii() and token.isprintable()):
        raise InputError("DOPLINE_TOKEN does not hold a token")
    return Number(parts.geturl(), token)


@asynccontextmanager
async def scratch_number() -> AsyncIterator[Number]:
    print("Starting a scratch server. Your voice stays on this computer, and is deleted when you quit.", flush=True)
    with scratch_installation() as config:
        async with scratch_server(config) as (server, invitation):
            print(invitation)
            yield Number(server.url, server.token)
