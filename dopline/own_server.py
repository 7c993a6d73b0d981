"""Reaching an installation's running server from a command."""

import secrets
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from ivr.config import Config
from ivr.network import join_address
from ivr.softphone.number import Number
from ivr.store import NotFound, Role, Store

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
