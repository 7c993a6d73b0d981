"""`dopline doctor`: checks an installation, part by part. A part that depends on a failed one is left out."""

import asyncio
import logging
import re
import secrets
import ssl
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from ivr.admin.setup import MANAGER, SUBROUTINES, asterisk_files, open_store, pbx_folder
from ivr.audio.prompts import PromptSet
from ivr.config import Config, read_config
from ivr.settings import AmiSettings, ServerSettings
from ivr.store import Store, StoreError
from ivr.store.keys import Key
from ivr.store.maintenance.damage import VOICES, examine_accounts, find_damage
from ivr.store.watchlist import TO_MEND_INACTIVE, about_inactive
from ivr.telephony import pbx
from ivr.telephony.ami import AmiConnection, AmiError, client_tls
from ivr.telephony.pbx import Announcements, Health
from verifier.audio import Seconds
from verifier.engine import Verifier
from verifier.errors import DoplineError, InputError
from verifier.local_cohort import MOST_VOICES, WithLocalCohort, has_cohort

T = TypeVar("T")
_HAS_DIALPLAN = "DIALPLAN_EXISTS(dopline-verify,s,1)"
_ENOUGH_TO_ADAPT = 10
_OPENING_VOICES: Seconds = 5
_FIXES = {
    "configuration": "correct the file, whose settings are in docs/reference.md; `dopline init` writes a new one",
    "key": "put the store's key where key_file in [store] says, readable by this user",
    "database": "check database or url in [store], that key_file is this store's key, and this user's rights to both",
    "model": "correct [verifier]; with nothing set there, the shipped model is used",
    "adaptation": "run `dopline adapt --undo`, and then `dopline adapt`",
    "prompts": "correct that file, or remove folder from [prompts] to use the shipped prompts",
    "certificate": "set certificate and private_key in [http] to a matching pair of PEM files, with no passphrase",
}


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    fix: str = ""


def examine(path: Path) -> Iterator[Finding]:
    config = yield from _check("configuration", lambda: read_config(path), str(path))
    if config is None:
        return
    key = yield from _check("key", lambda: Key.read(config.store.key_file), str(config.store.key_file))
    yield from _open_to_others(path, *([config.store.key_file] if key else []))
    settings = config.verifier
    front_end = f"Vosk from {settings.vosk}" if settings.vosk else "its own recogniser"
    verifier = yield from _check(
        "model", settings.load, f"{settings.model or 'shipped'}, {settings.system}, {front_end}"
    )
    if key:
        yield from _examine_store(config, verifier)
    yield from _check("prompts", lambda: PromptSet.load(config.prompts.folder), str(config.prompts.folder or "shipped"))
    if certificate := config.http.certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load = partial(context.load_cert_chain, certificate, config.http.private_key, "")
        yield from _check("certificate", load, str(certificate))
    for index in range(len(config.ami)):
        yield from _examine_pbx(config, index, path.parent)


def _check(name: str, attempt: Callable[[], T], detail: str) -> Generator[Finding, None, T | None]:
    """Yields how `attempt` went, and returns its result, or None if it failed."""
    try:
        result = attempt()
    except (DoplineError, OSError) as error:
        yield Finding(name, Status.FAILED, str(error), _FIXES[name])
        return None
    yield Finding(name, Status.OK, detail)
    return result


def _open_to_others(*paths: Path) -> Iterator[Finding]:
    for path in paths:
        if path.stat().st_mode & 0o007:
            yield Finding("secrets", Status.WARNING, f"{path} is open to every user", f"chmod o= {path}")


def _examine_store(config: Config, verifier: Verifier | None) -> Iterator[Finding]:
    where = str(config.store.address if config.store.url else config.store.database)  # with no password
    if store := (yield from _check("database", lambda: open_store(config), where)):
        with store:
            for examine_part in (_voices, _retention, _revocations):
                try:
                    yield examine_part(store)
                except (StoreError, OSError) as error:
                    yield Finding(examine_part.__name__.strip("_"), Status.FAILED, str(error), _FIXES["database"])
            if verifier and has_cohort(verifier):
                yield _adaptation(store, verifier)
            if verifier and (inactive := about_inactive(store.watchlist.all(), verifier.model_id)):
                yield Finding("watchlist", Status.WARNING, inactive, TO_MEND_INACTIVE)


def _voices(store: Store) -> Finding:
    """Every account's key, and voices for as long as there is time, from a different account each time."""
    database = store.database
    start = secrets.token_hex(16)
    damaged = {damage.account_id for damage in find_damage(database, ())}
    total = store.browse.overview().accounts
    opened = 0
    deadline = time.monotonic() + _OPENING_VOICES
    for found in islice(chain(examine_accounts(database, VOICES, start), examine_accounts(database, VOICES)), total):
        damaged.update(damage.account_id for damage in found)
        opened += 1
        if time.monotonic() > deadline:
            break
    scope = (
        f"all {total} accounts" if opened >= total else f"{opened} of {total} accounts; `dopline store check` tries all"
    )
    if damaged:
        fix = "`dopline store check` names them; restore a backup, or erase them and enrol them again"
        return Finding("voices", Status.FAILED, f"{len(damaged)} cannot be opened, on trying {scope}", fix)
    return Finding("voices", Status.OK, f"opened those of {scope}")


def _retention(store: Store) -> Finding:
    outlook = store.expiry.outlook()
    if outlook.doubts:
        fix = "check the clock and unused_days, and then see `dopline store expiry`"
    elif outlook.overdue_accounts or outlook.overdue_calls:
        fix = "leave `dopline serve` running, or run `dopline store purge` every day"
    else:
        return Finding("retention", Status.OK, str(outlook))
    return Finding("retention", Status.WARNING, str(outlook), fix)


def _revocations(store: Store) -> Finding:
    revocations = store.revocations
    if not revocations.is_writable():
        detail = f"{revocations.files[0]} cannot be written, so a restore could bring back what is erased"
        return Finding("revocations", Status.WARNING, detail, "set revocations_folder in [store] to one that can")
    if unlisted := revocations.unlisted():
        detail = f"{unlisted} are not listed yet, so a restore could undo them"
        return Finding("revocations", Status.WARNING, detail, "run `dopline store purge`, or take a backup")
    return Finding("revocations", Status.OK, ", ".join(map(str, revocations.files_found())))


def _adaptation(store: Store, verifier: Verifier) -> Finding:
    try:
        system = store.local_model.apply(verifier).model.system
        enrolled = len(store.local_model.members(MOST_VOICES))
    except DoplineError as error:
        return Finding("adaptation", Status.FAILED, str(error), _FIXES["adaptation"])
    voices = system.cohort.size if isinstance(system, WithLocalCohort) else 0
    detail = f"the model is adapted to {voices} of its callers" if voices else "the model is as it was trained"
    if enrolled >= max(_ENOUGH_TO_ADAPT, 2 * voices):
        return Finding("adaptation", Status.WARNING, detail, "run `dopline adapt`, which switches only if that helps")
    return Finding("adaptation", Status.OK, detail)


def _examine_pbx(config: Config, index: int, installation: Path) -> Iterator[Finding]:
    ami = config.ami[index]
    folder = installation / pbx_folder(index)
    try:
        files = asterisk_files(config.server, ami)
        for name in (SUBROUTINES, MANAGER):
            if (folder / name).is_file() and (folder / name).read_bytes() != files[name].encode():
                fix = "run `dopline init`, give Asterisk the new file, and reload it"
                yield Finding("Asterisk files", Status.WARNING, f"{folder / name} does not match the settings", fix)
        yield (login := asyncio.run(_log_in(ami, config.server, folder)))
        if login.status is Status.OK:
            modules = re.findall(r"\w+_\w+", files[SUBROUTINES].partition("; Modules:")[2].partition("\n\n")[0])
            *loaded, has_dialplan = asyncio.run(_ask(ami, [*(f"IFMODULE({m}.so)" for m in modules), _HAS_DIALPLAN]))
            yield _modules(modules, loaded)
            yield _dialplan(has_dialplan, folder)
    except (InputError, AmiError, OSError) as error:
        yield Finding("Asterisk", Status.FAILED, str(error), "correct [ami] and [server], and run `dopline init`")


async def _log_in(ami: AmiSettings, server: ServerSettings, folder: Path) -> Finding:
    link = pbx.Pbx(ami, server, Announcements())
    level = pbx.log.level
    pbx.log.setLevel(logging.ERROR)  # the finding says the same
    connecting = asyncio.create_task(link.stay_connected())
    await link.tried.wait()
    connecting.cancel()
    pbx.log.setLevel(level)
    fixes = {
        Health.UNREACHABLE: "start Asterisk, set enabled = yes in manager.conf, and check host and port in [ami]",
        Health.REFUSED: _including(folder / MANAGER, "manager.conf", "manager"),
        Health.TOO_OLD: "upgrade Asterisk",
    }
    status = Status.OK if link.health is Health.CONNECTED else Status.FAILED
    return Finding("Asterisk", status, link.status.replace("; trying again", ""), fixes.get(link.health, ""))


async def _ask(ami: AmiSettings, functions: Sequence[str]) -> list[str]:
    """Each dialplan function's value, empty if Asterisk lacks it. The action ModuleCheck would need more rights."""
    with closing(AmiConnection(ami.host, ami.port, lambda name, fields: None)) as connection:
        await connection.open(client_tls(ami))
        await connection.request("Login", Username=ami.username, Secret=ami.secret, Events="off")
        return [(await connection.request("Getvar", Variable=each)).get("Value", "") for each in functions]


def _modules(modules: Sequence[str], loaded: Sequence[str]) -> Finding:
    if not set(loaded) <= {"0", "1"}:
        return _unknown("modules", "func_module")
    if missing := [f"{name}.so" for name, answer in zip(modules, loaded, strict=True) if answer == "0"]:
        fix = "load each in modules.conf, and restart Asterisk"
        return Finding("modules", Status.FAILED, f"not loaded: {', '.join(missing)}", fix)
    return Finding("modules", Status.OK, ", ".join(modules))


def _dialplan(exists: str, folder: Path) -> Finding:
    if exists == "0":
        fix = _including(folder / SUBROUTINES, "extensions.conf", "dialplan")
        return Finding("dialplan", Status.FAILED, "Dopline's subroutines are not loaded", fix)
    is_there = Finding("dialplan", Status.OK, "Dopline's subroutines are loaded")
    return is_there if exists == "1" else _unknown("dialplan", "func_dialplan")


def _including(file: Path, into: str, reloaded: str) -> str:
    return f"copy {file} beside {into}, end that with '#include {file.name}', then: asterisk -rx '{reloaded} reload'"


def _unknown(check: str, needed: str) -> Finding:
    return Finding(
        check, Status.WARNING, f"cannot be checked without {needed}", f"asterisk -rx 'module load {needed}.so'"
    )
