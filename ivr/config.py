"""The configuration file. Each table is a dataclass, whose fields give the settings' names, types and defaults."""

import difflib
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_type_hints

from ivr.network import AmiSettings, HttpSettings, ServerSettings
from ivr.settings import CallSettings
from ivr.store.settings import StoreSettings
from verifier.decision import OperatingPoint
from verifier.errors import InputError
from verifier.settings import VerifierSettings
from verifier.toml_files import read_toml

CONFIG_NAME = "dopline.toml"
_IF_MISSING = "Go to your installation's folder, or name its file with --config. `dopline init` makes a new one"


@dataclass(frozen=True)
class PromptSettings:
    folder: Path | None = None


@dataclass(frozen=True)
class Config:
    server: ServerSettings
    ami: tuple[AmiSettings, ...]  # one for each PBX
    http: HttpSettings
    store: StoreSettings
    call: CallSettings  # holds [policy] too, as its operating point
    verifier: VerifierSettings
    prompts: PromptSettings

    def __post_init__(self) -> None:
        for ami in self.ami:
            if not ami.tls:
                self.server.check_trust_is_stated(ami.host, "AMI would be plain text: set tls = true in [ami]")
        if not self.http.certificate:
            self.server.check_trust_is_stated(self.http.host, "HTTP would be plain text: set certificate in [http]")
        for host in self.store.plain_text_hosts:
            if not self.server.trusts(host):
                raise InputError(
                    f"the database at {host} is beyond loopback, and could be reached in plain text: end url in "
                    "[store] with ?sslmode=verify-full, or give an address within [server] trusted_networks"
                )
        if len({ami.address for ami in self.ami}) < len(self.ami):
            raise InputError("two [[ami]] tables have the same host and port")


_TABLES: dict[str, Any] = {"policy": OperatingPoint, **get_type_hints(Config), "ami": AmiSettings}
_KINDS: dict[Any, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false, without quotes"),
    int: ((int,), "a whole number, without quotes"),
    float: ((int, float), "a number, without quotes"),
    str: ((str,), "text in quotes"),
    Path: ((str,), "a path in quotes"),
    Path | None: ((str,), "a path in quotes"),
    tuple[str, ...]: ((list,), 'a list such as ["one", "two"]'),
}
SETTINGS = {
    table: {name: kind for name, kind in get_type_hints(settings).items() if kind in _KINDS}
    for table, settings in _TABLES.items()
}


def read_config(path: Path) -> Config:
    """Paths in the file are relative to its folder."""
    document = read_toml(path, _IF_MISSING)
    tables: dict[str, Any] = {}
    try:
        _check_names(document)
        for table in _TABLES:
            nested = {"operating_point": tables.pop("policy")} if table == "call" else {}
            built = [_build(table, each, path.parent.absolute(), nested) for each in _written(document, table)]
            tables[table] = tuple(built) if table == "ami" else built[0]
        return Config(**tables)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _written(document: dict[str, Any], table: str) -> list[Any]:
    """Only [ami] may be repeated, as [[ami]]."""
    values = document.get(table, {})
    return values if table == "ami" and isinstance(values, list) and values else [values]


def _check_names(document: dict[str, Any]) -> None:
    for table, values in ((name, each) for name in document for each in _written(document, name)):
        if not isinstance(values, dict):
            if table in SETTINGS:
                raise InputError(f"{table} must be a table, headed [{table}]")
            raise InputError(f"{table!r} is outside any table; did you mean {_nearest_setting(table)}?")
        if table not in SETTINGS:
            nearest = max(SETTINGS, key=lambda known: _likeness(table, known))
            raise InputError(f"there is no table {table!r}; did you mean [{nearest}]?")
        for name in values:
            if name not in SETTINGS[table]:
                raise InputError(f"[{table}] has no setting {name!r}; did you mean {_nearest_setting(name, table)}?")


def _nearest_setting(name: str, written_in: str = "") -> str:
    known = [(setting, table) for table in SETTINGS for setting in SETTINGS[table]]
    setting, table = max(known, key=lambda pair: _likeness(name, pair[0]) + 0.1 * (pair[1] == written_in))
    return f"{setting} in [{table}]"


def _likeness(written: str, known: str) -> float:
    return difflib.SequenceMatcher(None, written.lower(), known).ratio()


def _build(table: str, written: dict[str, Any], folder: Path, nested: dict[str, Any]) -> Any:
    values = {each.name: folder / each.default for each in fields(_TABLES[table]) if isinstance(each.default, Path)}
    try:
        converted = {name: _convert(name, value, SETTINGS[table][name], folder) for name, value in written.items()}
        return _TABLES[table](**values | converted | nested)
    except InputError as error:
        raise InputError(f"[{table}] {error}") from error


def _convert(name: str, value: Any, kind: Any, folder: Path) -> Any:
    accepted, description = _KINDS[kind]
    if type(value) not in accepted or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
        raise InputError(f"{name} must be {description}")
    if kind in (Path, Path | None):
        if not value or not value.isprintable() or "://" in value:
            raise InputError(f"{name} must be {description}")
        return folder / os.path.expanduser(value)  # noqa: PTH111 (Path's raises for a name such as ~old.db)
    return tuple(value) if isinstance(value, list) else value
