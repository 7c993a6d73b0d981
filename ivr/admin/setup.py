"""Creating an installation, with the files that it gives to Asterisk, and opening one that exists."""

import getpass
import os
import secrets
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from string import Template

from ivr.config import Config, read_config
from ivr.settings import AmiSettings, ServerSettings, StoreSettings, join_address
from ivr.store import Store, StoreError
from ivr.store.connection import Transactions, check_sqlite_version, sqlite_url
from ivr.store.database import format_of
from ivr.store.keys import Key
from verifier.errors import InputError

_TEMPLATES = Path(__file__).parents[2] / "dialplans"
ASTERISK_FOLDER = "asterisk"
SUBROUTINES = "extensions_dopline.conf"
MANAGER = "manager_dopline.conf"
EXAMPLES = ("extensions_dopline_example.conf", "queues_dopline_example.conf")
_TRY_SERVER = " same => n,Gosub(dopline-server,s,1(${ARG1},${ARG2},${ARG3},${ARG4},%s))"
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
    for_asterisk = {
        config_path.parent / pbx_folder(number) / name: text
        for number, ami in enumerate(config.ami)
        for name, text in asterisk_files(config.server, ami).items()
    }
    database, key_file = config.store.database, config.store.key_file
    if not config.store.url:
        check_sqlite_version()
    is_new = not _store_exists(config.store)
    # Over an existing database a missing key is an error, which reading it raises.
    files.append(_create(key_file, Key().as_text(), _PRIVATE) if is_new else SetupFile(key_file, False))
    key = Key.read(key_file)
    if not config.store.url:
        database.parent.mkdir(0o700, parents=True, exist_ok=True)
        files.append(SetupFile(database, is_new))
    _open(config.store, key, operator_name(), create=True).close()
    for path, text in for_asterisk.items():
        if path.name not in EXAMPLES and path.exists() and path.read_bytes() != text.encode():
            path.unlink()
        files.append(_create(path, text, _PRIVATE if path.name == MANAGER else _PUBLIC))
    return files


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


def asterisk_files(server: ServerSettings, ami: AmiSettings) -> dict[str, str]:
    """The text of each file, by its name."""
    if not server.advertised and server.host in ("0.0.0.0", "::"):
        raise InputError(f"Asterisk cannot connect to {server.host}: set advertised in [server]")
    if not ami.secret:
        raise InputError("secret in [ami] is not set")
    addresses = server.advertised or [join_address(server.host, server.port)]
    networks = ("127.0.0.0/8", "::1/128", *server.trusted_networks, *ami.permit)
    settings = {
        "tries": "\n".join(_TRY_SERVER % address for address in addresses),
        "username": ami.username,
        "secret": ami.secret,
        "permits": "\n".join(f"permit = {network}" for network in networks),
    }
    return {name: render(name, **settings) for name in (SUBROUTINES, MANAGER, *EXAMPLES)}


def pbx_folder(index: int) -> str:
    """Where the files go for the PBX of each [[ami]] table."""
    return f"{ASTERISK_FOLDER}-{index + 1}" if index else ASTERISK_FOLDER


class _Template(Template):
    delimiter = "@"  # Asterisk has its own use for "$"


def render(name: str, **values: str) -> str:
    """A file of `dialplans`, in which `@name` stands for a setting."""
    return _Template((_TEMPLATES / name).read_text("utf-8")).substitute(values)


def open_store(config: Config, actor: str | None = None) -> Store:
    """The installation's store. It is never created here: at a mistyped path, an empty one would turn callers away."""
    settings = config.store
    key = Key.read(settings.key_file)
    if not _store_exists(settings):
        where = settings.address if settings.url else settings.database  # a URL is written without its password
        raise StoreError(f"{where}: the database is missing. Restore it, or run `dopline init` for a new one")
    return _open(settings, key, actor or operator_name(), create=False)


def open_store_to_back_up(config: Config) -> Store:
    """On a full disk SQLite cannot make the file by which processes share a database, so this one has it alone."""
    try:
        return open_store(config)
    except StoreError as error:
        if getattr(getattr(error.__cause__, "orig", None), "sqlite_errorcode", None) != sqlite3.SQLITE_IOERR_SHMSIZE:
            raise
    settings = config.store
    return Store(sqlite_url(settings.database, alone=True), Key.read(settings.key_file), settings, operator_name())


def _open(settings: StoreSettings, key: Key, actor: str, create: bool) -> Store:
    store = Store(settings.address, key, settings, actor, create=create, folders=settings.revocations_folders)
    if not store.revocations.files_found():  # as after an upgrade
        store.revocations.record()
    return store


def _store_exists(settings: StoreSettings) -> bool:
    if not settings.url:
        return settings.database.is_file()
    with closing(Transactions(settings.address)) as database, database.reading() as connection:
        return bool(format_of(connection))


def operator_name() -> str:
    try:
        return f"user {getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
