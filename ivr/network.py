"""Where the server listens, where it finds Asterisk, and which addresses it trusts with plain text."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from pathlib import Path
from re import fullmatch
from typing import Annotated

from verifier.errors import InputError
from verifier.validation import Settings, within

_HOST = r"[A-Za-z0-9._:-]+"
_HOST_AND_PORT = r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):\d{1,5}"
_Port = Annotated[int, within(0, 65535)]


@dataclass(frozen=True)
class _Address(Settings):
    host: str = "127.0.0.1"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not fullmatch(_HOST, self.host) or self.host.count(":") == 1:
            raise InputError(f"host must be a name or an address, without a port, not {self.host!r}")


@dataclass(frozen=True)
class ServerSettings(_Address):
    port: _Port = 9092
    advertised: tuple[str, ...] = ()  # each HOST:PORT that the dialplan tries in turn, if not `host` and `port`
    max_calls: Annotated[int, within(1, 1_000_000_000)] = 300  # for each worker
    trusted_networks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for address in self.advertised:
            if not fullmatch(_HOST_AND_PORT, address):
                raise InputError(f'advertised: write each address as "HOST:PORT", not {address!r}')
        _check_networks("trusted_networks", self.trusted_networks)
        self.check_trust_is_stated(self.host, "AudioSocket is not encrypted: use a tunnel")

    def trusts(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or any(address in ip_network(network) for network in self.trusted_networks)

    def check_trust_is_stated(self, host: str, remedy: str) -> None:
        """Each peer's address is checked again when it connects."""
        if not self.trusted_networks and not self.trusts(host):
            raise InputError(
                f"host {host} is beyond loopback, and {remedy}, "
                "or name the private network in [server] trusted_networks"
            )


@dataclass(frozen=True)
class AmiSettings(_Address):
    port: _Port = 5038
    username: str = "dopline"
    secret: str = field(default="", repr=False)
    tls: bool = False
    ca_file: Path | None = None  # signs Asterisk's certificate, if the system's authorities do not
    permit: tuple[str, ...] = ()  # where servers log in from, besides loopback and the trusted networks

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_networks("permit", self.permit)
        if self.ca_file and not self.tls:
            raise InputError("ca_file is of no use without tls = true")
        # Both are written into manager.conf, where other characters have meanings.
        if not fullmatch(r"[A-Za-z0-9._-]+", self.username) or self.username.lower() == "general":
            raise InputError('username may hold only letters, digits and "._-", and cannot be "general"')
        if not fullmatch(r"(?!>)[!-~]*", self.secret) or set(self.secret) & set(";\\"):
            raise InputError("secret must be ASCII with no space, semicolon or backslash, and not start with '>'")

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)


@dataclass(frozen=True)
class HttpSettings(_Address):
    port: _Port = 9093
    certificate: Path | None = None
    private_key: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.certificate) != bool(self.private_key):
            raise InputError("TLS needs both certificate and private_key")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check_networks(setting: str, networks: tuple[str, ...]) -> None:
    for network in networks:
        try:
            ip_network(network)
        except ValueError as error:
            raise InputError(f'{setting}: {error}; write one as "10.1.2.0/24"') from error
