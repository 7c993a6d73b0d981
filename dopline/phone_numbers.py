"""The servers that `dopline phone` can ring: the installation's own, another, or a scratch one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from dopline.own_server import own_number
from ivr.config import Config
from ivr.network import ServerSettings
from ivr.setup import open_store
from ivr.softphone.number import Number
from ivr.store import Role
from sim.scratch_server import scratch_installation, scratch_server
from verifier.errors import InputError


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
