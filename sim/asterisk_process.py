"""A real Asterisk in a scratch folder, which takes SIP calls from loopback. Run it inside `loopback_only`."""

import asyncio
import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ivr.asterisk_files import EXAMPLES, MANAGER, SUBROUTINES
from ivr.network import AmiSettings
from verifier.errors import InputError

SIP_PORT = 5060
AMI_PORT = AmiSettings.port
# The modules that Dopline's subroutines name, those of its example, and what a SIP call needs.
_MODULES = """
    res_audiosocket app_audiosocket app_exec app_stack app_userevent func_uri func_uuid func_version
    app_queue func_callerid func_db func_strings bridge_simple app_echo
    pbx_config res_timing_timerfd codec_alaw codec_ulaw res_rtp_asterisk res_pjproject
    res_sorcery_astdb res_sorcery_config res_sorcery_memory chan_pjsip res_pjsip res_pjsip_session res_pjsip_pubsub
    res_pjsip_sdp_rtp res_pjsip_caller_id res_pjsip_endpoint_identifier_ip
"""
_WRITABLE = ("varlib", "db", "key", "agi", "spool", "run", "log", "cache")


def find_asterisk() -> Path:
    found = shutil.which(os.environ.get("DOPLINE_ASTERISK") or "asterisk")
    if found is None:
        raise InputError(
            "needs Asterisk: put it on PATH, or set DOPLINE_ASTERISK to the program (see .ci/get-asterisk)"
        )
    return Path(found).resolve()


class AsteriskProcess:
    """`files` are those of `dopline init`. `dialplan` holds the context [phones], where calls arrive.

    `more_manager` goes under [general] in manager.conf.
    """

    def __init__(self, folder: Path, files: Mapping[str, str], dialplan: str, more_manager: str = "") -> None:
        self.log = folder / "console.log"
        self.operator = AmiSettings(port=AMI_PORT, username="operator", secret=secrets.token_urlsafe())
        self._program = find_asterisk()
        self._process: subprocess.Popen[bytes] | None = None
        self._etc = folder / "etc"
        self._etc.mkdir(parents=True)
        directories = {"etc": self._etc, **dict.fromkeys(_WRITABLE, folder), **self._unpacked_directories()}
        own = {
            "asterisk.conf": "[directories]\n"
            + "".join(f"ast{name}dir = {path}\n" for name, path in directories.items()),
            "modules.conf": "[modules]\n" + "".join(f"load = {name}.so\n" for name in _MODULES.split()),
            "logger.conf": "[logfiles]\nconsole = notice,warning,error\n",
            "extensions.conf": f"#include {SUBROUTINES}\n#include {EXAMPLES[0]}\n{dialplan}",
            "queues.conf": f"[general]\n#include {EXAMPLES[1]}\n",
            "rtp.conf": "[general]\nrtpstart = 10000\nrtpend = 20000\n",
            "manager.conf": (
                f"[general]\nenabled = yes\nbindaddr = 127.0.0.1\nport = {AMI_PORT}\n{more_manager}\n"
                f"[operator]\nsecret = {self.operator.secret}\nread = user\nwrite = system,call,agent,originate\n"
                f"#include {MANAGER}\n"
            ),
            "pjsip.conf": (
                f"[loopback]\ntype = transport\nbind = 127.0.0.1:{SIP_PORT}\n"
                "[phone]\ntype = identify\nendpoint = phone\nmatch = 127.0.0.1\n"
                "[phone]\ntype = endpoint\ncontext = phones\nallow = !all,ulaw,alaw\ndirect_media = no\n"
                "media_address = 127.0.0.1\n"
            ),
        }
        for name, text in {**files, **own}.items():
            (self._etc / name).write_text(text, "utf-8")

    async def start(self) -> None:
        command = [str(self._program), "-f", "-n", "-C", str(self._etc / "asterisk.conf")]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        for _ in range(600):
            if b"Asterisk Ready" in self.log.read_bytes():
                return
            if self._process.poll() is not None:
                break
            await asyncio.sleep(0.05)
        self.stop()
        raise InputError(f"{self._program} did not start:\n{self.log.read_text(errors='replace')[-2000:]}")

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _unpacked_directories(self) -> dict[str, Path]:
        """An installed Asterisk knows where its modules are; one from .ci/get-asterisk has them beside it."""
        unpacked = self._program.parent / "root" / "usr"
        modules = next(unpacked.glob("lib/*/asterisk/modules"), None)
        return {"mod": modules, "data": unpacked / "share" / "asterisk"} if modules else {}
