"""Checks one PBX with the server's own AMI user: the login, the version, the modules and the dialplan."""

import asyncio
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ivr.asterisk_files import MANAGER, SUBROUTINES, asterisk_files, pbx_folder
from ivr.config import Config
from ivr.doctor.finding import Finding, Status
from ivr.network import AmiSettings, ServerSettings
from ivr.telephony import pbx
from ivr.telephony.ami import AmiConnection, AmiError, client_tls
from ivr.telephony.announcements import Announcements
from ivr.telephony.pbx import Health
from verifier.errors import InputError

_HAS_DIALPLAN = "DIALPLAN_EXISTS(dopline-verify,s,1)"


def examine_pbx(config: Config, index: int, installation: Path) -> Iterator[Finding]:
    ami, folder = config.ami[index], installation / pbx_folder(index)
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
    link, level = pbx.Pbx(ami, server, Announcements()), pbx.log.level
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
    """The action ModuleCheck would need more rights. A function that Asterisk lacks gives an empty value."""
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
