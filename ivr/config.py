"""The configuration file. Each table is a `Settings`, whose fields give its names, types, ranges and defaults."""

import difflib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_type_hints

from ivr.settings import AmiSettings, CallSettings, HttpSettings, ServerSettings, StoreSettings
from verifier.decision import OperatingPoint
from verifier.errors import InputError
from verifier.formats.toml import read_toml
from verifier.settings import VerifierSettings
from verifier.validation import Settings, kinds

CONFIG_NAME = "dopline.toml"
_LONGEST_NAME = 100  # that is compared with the known ones
_IF_MISSING = "Go to your installation's folder, or name its file with --config. `dopline init` makes a new one"


@dataclass(frozen=True)
class PromptSettings(Settings):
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
SETTINGS = {table: kinds(settings) for table, settings in _TABLES.items()}


def read_config(path: Path) -> Config:
    """Paths in the file are relative to its folder."""
    document = read_toml(path, _IF_MISSING)
    tables: dict[str, Any] = {}
    try:
        _check_names(document)
        for table in _TABLES:
            nested = {"operating_point": tables.pop("policy")} if table == "call" else {}
            built = [_build(table, each | nested, path.parent.absolute()) for each in _written(document, table)]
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
    return difflib.SequenceMatcher(None, written[:_LONGEST_NAME].lower(), known).ratio()


def _build(table: str, values: dict[str, Any], folder: Path) -> Any:
    try:
        settings = _TABLES[table](**values)
    except InputError as error:
        raise InputError(f"[{table}] {error}") from error
    paths = {name: value for name, value in vars(settings).items() if isinstance(value, Path)}
    # Path's own expanduser raises for a name such as ~old.db.
    return replace(settings, **{name: folder / os.path.expanduser(path) for name, path in paths.items()})  # noqa: PTH111
