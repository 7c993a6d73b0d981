"""The [store] table: where the database and its key are, and its rules."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ivr.store.connection import sqlite_url
from ivr.store.rules import Rules
from verifier.errors import InputError


@dataclass(frozen=True)
class StoreSettings(Rules):
    database: Path = Path("dopline.db")
    url: str = field(default="", repr=False)  # of a PostgreSQL database, to use instead
    key_file: Path = Path("dopline.key")
    revocations_folder: Path = Path()  # of the list of what a restore must not bring back

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url and not _is_postgres(self.url):
            raise InputError('url must be like "postgresql://USER:PASSWORD@HOST/DATABASE"')

    @property
    def plain_text_hosts(self) -> list[str]:
        """Those that libpq may reach without TLS. What the URL leaves out, it takes from the environment."""
        if not self.url:
            return []
        url = make_url(self.url)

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
    def address(self) -> URL:
        return make_url(self.url).set(drivername="postgresql+psycopg") if self.url else sqlite_url(self.database)


def _is_postgres(url: str) -> bool:
    try:
        return make_url(url).get_backend_name() in ("postgresql", "postgres")
    except (ArgumentError, ValueError):
        return False
