"""Nothing is sent, looked up or left in the home folder, by Python or by a library's native code."""

import asyncio
import os
import re
import shutil
import subprocess
import sys

import pytest

from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
from sim.rig.served import served
from sim.transports.audiosocket import PromptDetector, StandInPbx
from tests.neighbours import own_network
from tests.serving import Impatient, brief_prompts, install
from verifier.audio.files import write_audio

_KEPT = ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR")  # not CI, under which some libraries keep quiet anyway


class Watch:
    """Runs programs under strace, with an empty home folder and none of this process's settings."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir()
        self.prefix = [
            *(
                "env",
                "-i",
                f"HOME={self.home}",
                *(f"{name}={os.environ[name]}" for name in _KEPT if name in os.environ),
            ),
            *("strace", "-D", "-f", "--seccomp-bpf", "-e", "trace=connect,sendmsg,sendmmsg,sendto", "-s", "0"),
            *("-A", "-o", str(folder / "trace")),
        ]

    def python(self, *arguments):
        run = subprocess.run([*self.prefix, sys.executable, *arguments], cwd=self.folder, capture_output=True)
        assert run.returncode == 0, run.stderr.decode()

    @property
    def reached(self):
        """Each (host, port) that was tried. A look-up is one with port 53."""
        found = re.findall(r'_port=htons\((\d+)\).*?"([0-9a-f.:]+)"', (self.folder / "trace").read_text())
        return {(host, int(port)) for port, host in found}

    @property
    def left_at_home(self):
        return [path.name for path in self.home.iterdir()]


@pytest.fixture
def watch(tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    with own_network():
        yield Watch(tmp_path)


def test_the_watch_sees_a_look_up(watch):
    watch.python("-c", "import contextlib, socket\nwith contextlib.suppress(OSError): socket.getaddrinfo('a.test', 1)")
    assert {port for _, port in watch.reached} == {53}


def test_the_demo_only_rings_itself(watch):
    watch.python("-m", "dopline", "demo")
    assert {host for host, _ in watch.reached} == {"127.0.0.1"}
    assert 53 not in {port for _, port in watch.reached}
    assert watch.left_at_home == []


def test_scoring_reaches_nothing(watch, tmp_path):
    takes = read_speakers(SYNTHETIC_WORDS)[0].enrol[::4]
    for number, take in enumerate(takes):
        write_audio(tmp_path / f"{number}.wav", take.samples)
    rows = "".join(f"1,{number}.wav,{take.digits}\n" for number, take in enumerate(takes))
    (tmp_path / "table.csv").write_text(f"account,path,digits\n{rows}")
    watch.python("-m", "dopline", "score", "table.csv", "table.csv", "-o", "scores.csv")
    assert (watch.reached, watch.left_at_home) == (set(), [])


async def test_the_server_and_its_children_reach_only_their_pbx(watch, tmp_path):
    async with asyncio.timeout(200), StandInPbx(PromptDetector(brief_prompts(tmp_path / "prompts"))) as pbx:
        async with served(install(tmp_path, [pbx.ami.settings]), prefix=watch.prefix) as server:
            await server.started()
            pbx.port = server.port
            assert await pbx.call(caller := Impatient()) == caller.put_through
        assert (watch.reached, watch.left_at_home) == ({("127.0.0.1", pbx.ami.settings.port)}, [])


@pytest.mark.parametrize("package", ["dopline", "prompts", "verifier"])
def test_each_way_in_turns_telemetry_off(watch, package):
    watch.python("-c", f"import {package}, onnxruntime")
    assert (watch.reached, watch.left_at_home) == (set(), [])
