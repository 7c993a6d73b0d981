"""Creating an installation's files, and opening its store."""

import getpass
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from dialplans import render
from ivr.config import Config, read_config
from ivr.store import Store, StoreError
from ivr.store.connection import sqlite_url
from ivr.store.keys import Key
from verifier.errors import InputError

ASTERISK_FOLDER = "asterisk"
SUBROUTINES = "extensions_dopline.conf"
MANAGER = "manager_dopline.conf"
EXAMPLES = ("extensions_dopline_example.conf", "queues_dopline_example.conf")
_PRIVATE, _PUBLIC = 0o600, 0o644


@dataclass(frozen=True)
class SetupFile:
    path: Path
    written: bool  # otherwise it was there already, and is unchanged


def set_up(config_path: Path) -> list[SetupFile]:
    """Write whatever is missing, and bring the files for Asterisk into line with the configuration."""
    config_path.parent.mkdir(0o700, parents=True, exist_ok=True)
    files = [_create(config_path, render("dopline.toml.template", secret=secrets.token_urlsafe(24)), _PRIVATE)]
    config = read_config(config_path)
    for_asterisk = asterisk_files(config)
    database, key_file = config.store.database, config.store.key_file
    is_new = not database.exists()
    # Over an existing database a missing key is an error, which reading it raises.
    files.append(_create(key_file, Key().as_text(), _PRIVATE) if is_new else SetupFile(key_file, False))
    key = Key.read(key_file)
    database.parent.mkdir(0o700, parents=True, exist_ok=True)
    Store(sqlite_url(database), key).close()
    files.append(SetupFile(database, is_new))
    for name, text in for_asterisk.items():
        path = config_path.parent / ASTERISK_FOLDER / name
        if name not in EXAMPLES and path.exists() and path.read_bytes() != text.encode():
            path.unlink()
        files.append(_create(path, text, _PRIVATE if name == MANAGER else _PUBLIC))
    return files


def asterisk_files(config: Config) -> dict[str, str]:
    """The text of each file, by its name."""
    host = config.server.advertised_host or config.server.host
    if host in ("0.0.0.0", "::"):
        raise InputError(f"Asterisk cannot connect to {host}: set advertised_host in [server]")
    if not config.ami.secret:
        raise InputError("secret in [ami] is not set")
    settings = {
        "server": f"[{host}]:{config.server.port}" if ":" in host else f"{host}:{config.server.port}",
        "username": config.ami.username,
        "secret": config.ami.secret,
        "permits": "\n".join(f"permit = {network}" for network in ("127.0.0.0/8", *config.server.trusted_networks)),
    }
    return {name: render(name, **settings) for name in (SUBROUTINES, MANAGER, *EXAMPLES)}


def open_store(config: Config, actor: str | None = None) -> Store:
    """Creates nothing: with a mistyped path, an empty store would quietly turn every caller away."""
    settings = config.store
    key = Key.read(settings.key_file)
    if not settings.database.is_file():
        raise StoreError(
            f"{settings.database}: the database is missing. Restore it, or run `dopline init` for a new one"
        )
    store = Store(sqlite_url(settings.database), key, settings.max_failures, actor or _operator())
    store.calls.purge()  # an installation that only checks recordings has no server to do it
    return store


def _operator() -> str:
    try:
        return f"user {getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def _create(path: Path, text: str, mode: int) -> SetupFile:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        return SetupFile(path, False)
    with os.fdopen(descriptor, "wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(descriptor)
    return SetupFile(path, True)
