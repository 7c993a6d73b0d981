"""A real Asterisk in a scratch folder, in a network with loopback alone."""

import asyncio
import ctypes
import fcntl
import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ivr.admin.setup import EXAMPLES, MANAGER, SUBROUTINES
from ivr.settings import AmiSettings
from verifier.errors import InputError

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_SIOCSIFADDR = 0x8916
_IFF_UP = 1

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


@contextmanager
def loopback_only(alias: str = "") -> Iterator[None]:
    """A network with loopback alone, for this thread and the threads and processes that it starts meanwhile.

    `alias` is a further address for loopback, which then answers for the whole of that address's network.
    """
    if sys.platform != "linux":
        raise InputError("a test PBX needs Linux's network namespaces")
    libc = ctypes.CDLL(None, use_errno=True)  # os.unshare and os.setns came in Python 3.12
    with ExitStack() as stack:
        original = stack.enter_context(Path("/proc/thread-self/ns/net").open("rb"))
        # Entering the present namespace first shows that the way back is open.
        if libc.setns(original.fileno(), _CLONE_NEWNET) or libc.unshare(_CLONE_NEWNET):
            raise InputError(
                f"a test PBX needs a network namespace ({os.strerror(ctypes.get_errno())}): "
                "put `unshare --map-root-user --net` before the command"
            )
        stack.callback(libc.setns, original.fileno(), _CLONE_NEWNET)
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            if alias:
                request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(alias))
                fcntl.ioctl(control, _SIOCSIFADDR, request)
        yield


def find_asterisk() -> Path:
    found = shutil.which(os.environ.get("DOPLINE_ASTERISK") or "asterisk")
    if found is None:
        raise InputError(
            "needs Asterisk: put it on PATH, or set DOPLINE_ASTERISK to the program (see .ci/get-asterisk)"
        )
    return Path(found).resolve()


class AsteriskProcess:
    """Asterisk, configured in `folder`. `files` are those of `dopline init`.

    `dialplan` holds the context [phones], where calls arrive. `more_manager` goes under [general] in manager.conf.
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
