"""Reaching a running server over HTTP."""

import secrets
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from ivr.config import Config
from ivr.settings import join_address
from ivr.store import NotFound, Role, Store

_TOKEN_LIFETIME = timedelta(hours=12)  # in case the command is killed before it can revoke it
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass
class Endpoint:
    """A server's address, and a token for it."""

    url: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | None = None  # for https, if the system's authorities will not do

    def get(self, path: str) -> tuple[int, str]:
        """The status and the text of the answer."""
        request = Request(self.url + path, headers={"Authorization": f"Bearer {self.token}"})
        try:
            response = build_opener(ProxyHandler({}), HTTPSHandler(context=self.tls)).open(request, timeout=30)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()


def _own_address(config: Config) -> tuple[str, int]:
    return _LOOPBACK.get(config.http.host, config.http.host), config.http.port


def is_running(config: Config) -> bool:
    with suppress(OSError), socket.create_connection(_own_address(config), timeout=2):
        return True
    return False


@contextmanager
def own_endpoint(config: Config, store: Store, role: Role) -> Iterator[Endpoint]:
    """The installation's server, with a token for the while. Whoever can read its key could issue one anyway."""
    tls = None
    name = f"command-{secrets.token_hex(4)}"
    if config.http.certificate:
        # Only this very certificate is trusted, whatever names it holds.
        tls = ssl.create_default_context(cafile=config.http.certificate)
        tls.check_hostname = False
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    url = f"{'https' if tls else 'http'}://{join_address(*_own_address(config))}"
    token = store.tokens.issue(name, role, _TOKEN_LIFETIME)
    try:
        yield Endpoint(url, token, tls)
    finally:
        with suppress(NotFound):
            store.tokens.revoke(name)
