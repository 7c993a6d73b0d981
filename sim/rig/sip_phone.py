"""A real SIP phone, baresip, with a pipe for a microphone. It speaks G.711, and sends keys as RTP events."""

import asyncio
import itertools
import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from sim.rig.asterisk import SIP_PORT
from verifier.errors import InputError

_WAV_HEADER_BYTES = 44
_control_ports = itertools.cycle(range(4000, 5000))  # the network namespace is ours alone


def find_baresip() -> Path:
    found = shutil.which("baresip")
    if found is None:
        raise InputError("needs the SIP phone baresip on PATH; Debian's package is baresip-core")
    return Path(found).resolve()


class SipPhone:
    def __init__(self, folder: Path, number: str, name: bytes = b"Caller") -> None:
        self._folder = folder
        self._program = find_baresip()
        self._control_port = next(_control_ports)
        self._earpiece: BinaryIO | None = None
        self._control: asyncio.StreamWriter | None = None
        self.in_call = self._hanging_up = False
        os.mkfifo(folder / "microphone")
        self._microphone = os.open(folder / "microphone", os.O_RDWR | os.O_NONBLOCK)
        # ALSA's file plug-in reads the pipe, so the phone sends a packet whenever a frame is written to it.
        (folder / "alsa.conf").write_text(
            'pcm.pipe { type file; slave.pcm { type null }; file "/dev/null"; infile "microphone"; format raw }\n'
        )
        (folder / "config").write_text(
            f"module_path {self._program.parents[1] / 'lib/baresip/modules'}\n"
            "sip_listen 127.0.0.1:0\nnet_interface 127.0.0.1\nrtp_ports 20002-30000\n"
            "audio_source alsa,pipe\naudio_player aubridge,nowhere\naudio_alert aubridge,nowhere\n"
            f"snd_path .\nctrl_tcp_listen 127.0.0.1:{self._control_port}\n"
            + "".join(f"module {module}.so\n" for module in ("g711", "alsa", "aubridge", "sndfile"))
            + "".join(f"module_app {module}.so\n" for module in ("account", "menu", "ctrl_tcp"))
        )
        (folder / "accounts").write_bytes(b'"%s" <sip:%s@127.0.0.1>;regint=0\n' % (name, number.encode()))

    async def call(self, extension: str) -> None:
        """Returns when either side has hung up. A phone makes one call."""
        with (self._folder / "log").open("wb") as log:
            process = subprocess.Popen(
                [self._program, "-4", "-f", self._folder],
                cwd=self._folder,
                env={**os.environ, "ALSA_CONFIG_PATH": str(self._folder / "alsa.conf")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            events = await self._connect(process)
            self._command("dial", f"sip:{extension}@127.0.0.1:{SIP_PORT}")
            while True:
                length = int((await events.readuntil(b":"))[:-1])
                event = json.loads((await events.readexactly(length + 1))[:-1].decode(errors="replace"), strict=False)
                self.in_call |= event.get("type") == "CALL_ESTABLISHED"
                if event.get("type") == "CALL_CLOSED":
                    return
        finally:
            self.in_call = False
            process.kill()
            process.wait()
            os.close(self._microphone)
            for opened in (self._control, self._earpiece):
                if opened:
                    opened.close()

    def hear(self) -> bytes:
        """What has come down the line since last time."""
        if self._earpiece is None and (recording := next(self._folder.glob("dump-*-dec.wav"), None)):
            self._earpiece = recording.open("rb", buffering=0)
            self._earpiece.seek(_WAV_HEADER_BYTES)
        return self._earpiece.read() if self._earpiece else b""

    def speak(self, pcm: bytes) -> None:
        """Due every 20 ms while `in_call`: baresip cannot end a call while it waits for its microphone."""
        with suppress(BlockingIOError):
            os.write(self._microphone, pcm)

    def press(self, key: str) -> None:
        self._command("sndcode", key)

    def hang_up(self) -> None:
        if not self._hanging_up:
            self._command("hangup")
        self._hanging_up = True

    def _command(self, command: str, parameters: str = "") -> None:
        message = json.dumps({"command": command, "params": parameters}).encode()
        if self._control:
            self._control.write(b"%d:%s," % (len(message), message))

    async def _connect(self, process: "subprocess.Popen[bytes]") -> asyncio.StreamReader:
        while process.poll() is None:
            with suppress(ConnectionRefusedError):
                events, self._control = await asyncio.open_connection("127.0.0.1", self._control_port)
                return events
            await asyncio.sleep(0.05)
        raise InputError(f"baresip did not start:\n{(self._folder / 'log').read_text(errors='replace')[-2000:]}")
