"""Where the server listens, where it finds Asterisk, and which addresses it trusts."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from re import fullmatch

from verifier.errors import InputError

_HOST = r"[A-Za-z0-9._:-]+"


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 9092
    advertised_host: str = ""  # how Asterisk reaches it, if not by `host`
    max_calls: int = 500
    trusted_networks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_address(self.host, self.port)
        if self.advertised_host and not fullmatch(_HOST, self.advertised_host):
            raise InputError(f"advertised_host must be a host's name or address, not {self.advertised_host!r}")
        if self.max_calls < 1:
            raise InputError(f"max_calls must be at least 1, not {self.max_calls}")
        for network in self.trusted_networks:
            try:
                ip_network(network)
            except ValueError as error:
                raise InputError(f'trusted_networks: {error}; write one as "10.1.2.0/24"') from error
        self.check_trust_is_stated(self.host)

    def trusts(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or any(address in ip_network(network) for network in self.trusted_networks)

    def check_trust_is_stated(self, host: str) -> None:
        if not self.trusted_networks and not self.trusts(host):
            raise InputError(
                f"host {host} is beyond loopback, and AudioSocket and AMI are not encrypted: "
                "use a tunnel, or name the private network in [server] trusted_networks"
            )


@dataclass(frozen=True)
class AmiSettings:
    host: str = "127.0.0.1"
    port: int = 5038
    username: str = "dopline"
    secret: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        _check_address(self.host, self.port)
        if ":" in self.host:
            raise InputError(f"host must be a name or an IPv4 address, not {self.host!r}")
        # Both are written into manager.conf, where other characters have meanings.
        if not fullmatch(r"[A-Za-z0-9._-]+", self.username) or self.username.lower() == "general":
            raise InputError('username may hold only letters, digits and "._-", and cannot be "general"')
        if not fullmatch(r"(?!>)[!-~]*", self.secret) or set(self.secret) & set(";\\"):
            raise InputError("secret must be ASCII with no space, semicolon or backslash, and not start with '>'")


def _check_address(host: str, port: int) -> None:
    if not fullmatch(_HOST, host) or host.count(":") == 1:
        raise InputError(f"host must be a name or an address, without a port, not {host!r}")
    if not 0 <= port <= 65535:
        raise InputError(f"port must be at most 65535 and not negative, not {port}")
