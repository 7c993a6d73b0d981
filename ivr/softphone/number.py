import ssl
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Number:
    """A server to ring."""

    url: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | None = None  # for https, if the system's authorities will not do
