"""The tables of the configuration file: where the server listens and whom it trusts, its calls, and its store."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from pathlib import Path
from re import fullmatch
from typing import TYPE_CHECKING, Annotated

from verifier.audio import Seconds
from verifier.decision import OperatingPoint
from verifier.errors import InputError
from verifier.validation import Settings, within

if TYPE_CHECKING:
    from sqlalchemy import URL

_HOST = r"[A-Za-z0-9._:-]+"
_HOST_AND_PORT = r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):\d{1,5}"
_Port = Annotated[int, within(0, 65535)]

DAY = 86400
CALL_DAYS = 30  # the consent wording names this
LONGEST_UNUSED_DAYS = 36_500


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


@dataclass(frozen=True)
class CallSettings(Settings):
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)
    group_size: Annotated[int, within(1, 6)] = 1  # digits in each prompt of a verification
    retries: Annotated[int, within(0, 5)] = 4  # silent or wrong turns that one verification may have
    enrol_takes: Annotated[int, within(2, 10)] = 5  # of each digit
    enrol_group_size: Annotated[int, within(1, 6)] = 5
    enrol_retakes: Annotated[int, within(0, 30)] = 12  # imperfect turns that one enrolment may have
    answer_timeout: Annotated[Seconds, within(1, 15)] = 4.0  # from the end of a prompt to the start of speech
    key_timeout: Annotated[Seconds, within(1, 30)] = 6.0  # from the end of a prompt, or a key, to the next key
    adapt: bool = True  # learn from confident accepts
    refuse_replays: bool = True  # otherwise audio that has been heard before is only flagged


@dataclass(frozen=True)
class Rules(Settings):
    max_failures: Annotated[int, within(1, 1_000_000_000)] = 5  # in a row, lock an account
    lock_minutes: Annotated[int, within(1, 525_600)] = 15  # the first lock; each further failure doubles it
    # Over all accounts and servers. Past it, calls are slowed and an alert is raised.
    failures_per_hour: Annotated[int, within(10, 1_000_000_000)] = 200
    # Without an enrolment or a verified call for so long, an account is erased.
    unused_days: Annotated[int, within(30, LONGEST_UNUSED_DAYS)] = 1096
    audio_days: Annotated[int, within(0, CALL_DAYS)] = 0  # for which callers' answers are kept


@dataclass(frozen=True)
class StoreSettings(Rules):
    database: Path = Path("dopline.db")
    url: str = field(default="", repr=False)  # of a PostgreSQL database, to use instead
    key_file: Path = Path("dopline.key")
    revocations_folder: Path = Path()  # of the list of what a restore must not bring back

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url:
            _postgres_url(self.url)

    @property
    def plain_text_hosts(self) -> list[str]:
        """Those that libpq may reach without TLS. What the URL leaves out, it takes from the environment."""
        if not self.url:
            return []
        url = _postgres_url(self.url)

        def values(name: str, in_url: str | None = None) -> list[str]:
            given = url.normalized_query.get(name) or [in_url or os.environ.get(f"PG{name.upper()}", "")]
            return [value for value in ",".join(given).split(",") if value]

        if values("sslmode") in (["require"], ["verify-ca"], ["verify-full"]):
            return []
        hosts = values("hostaddr") or values("host", url.host)
        return [re.sub(r"^([^:]+):\d+$", r"\1", host) for host in hosts if not host.startswith(("/", "@"))]

    @property
    def revocations_folders(self) -> list[Path]:
        """In order of preference. A service that may not write beside its configuration can beside its database."""
        return [self.revocations_folder] if self.url else [self.revocations_folder, self.database.parent]

    @property
    def address(self) -> "URL":
        from sqlalchemy import URL

        return _postgres_url(self.url) if self.url else URL.create("sqlite", database=str(self.database))


def _postgres_url(text: str) -> "URL":
    """SQLAlchemy is imported only here, since workers hold these settings and never open the store."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    with suppress(ArgumentError, ValueError):
        if (url := make_url(text)).get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
    raise InputError('url must be like "postgresql://USER:PASSWORD@HOST/DATABASE"')
