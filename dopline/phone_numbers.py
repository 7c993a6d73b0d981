"""The servers that `dopline phone` can ring: the installation's own, another, or a scratch one."""

import secrets
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from urllib.parse import urlsplit

from ivr.config import Config
from ivr.network import ServerSettings, join_address
from ivr.setup import open_store
from ivr.softphone.handset import Number
from ivr.store import NotFound, Role
from sim.scratch_server import scratch_installation, scratch_server
from verifier.errors import InputError

_TOKEN_LIFETIME = timedelta(hours=12)  # in case the phone is killed before it can revoke it
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _own_address(config: Config) -> tuple[str, int]:
    return _LOOPBACK.get(config.http.host, config.http.host), config.http.port


def is_running(config: Config) -> bool:
    with suppress(OSError), socket.create_connection(_own_address(config), timeout=2):
        return True
    return False


@asynccontextmanager
async def own_number(config: Config) -> AsyncIterator[Number]:
    """Whoever can read the installation's key can issue a token, so the phone does that for them."""
    tls, name = None, f"phone-{secrets.token_hex(4)}"
    if config.http.certificate:
        # Only this very certificate is trusted, whatever names it holds.
        tls = ssl.create_default_context(cafile=config.http.certificate)
        tls.check_hostname = False
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    url = f"{'https' if tls else 'http'}://{join_address(*_own_address(config))}"
    with open_store(config) as store:
        token = store.tokens.issue(name, Role.ADMINISTRATOR, _TOKEN_LIFETIME)
        try:
            yield Number(url, token, tls)
        finally:
            with suppress(NotFound):
                store.tokens.revoke(name)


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
