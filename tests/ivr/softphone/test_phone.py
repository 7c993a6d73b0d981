"""`dopline phone` as a user runs it: on a terminal, with a voice played into its microphone."""

import asyncio
import os
import pty
import re
import socket
import sys
from contextlib import asynccontextmanager, suppress

import numpy as np
import pytest

from dopline.cli import main
from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from sim.callers.speakers import Repertoire
from sim.rig.served import served
from sim.transports.audiosocket import StandInPbx
from tests.serving import Pair, install, until
from verifier.audio import SAMPLE_RATE, to_pcm

DEVICES = ("--input", "desk_mic", "--output", "desk_speaker")
pytestmark = pytest.mark.usefixtures("virtual_devices")


class Terminal:
    def __init__(self):
        self.ours, self.theirs = pty.openpty()
        self.text, self.place = "", 0
        asyncio.get_running_loop().add_reader(self.ours, self.read)

    def read(self):
        self.text += os.read(self.ours, 65536).decode()

    def press(self, keys):
        os.write(self.ours, keys.encode())

    async def shows(self, pattern):
        await until(lambda: re.search(pattern, self.text[self.place :]))
        found = re.search(pattern, self.text[self.place :])
        self.place += found.end()
        return found

    async def repeat_digits(self, speaker):
        """Until the call's result, which it returns."""
        words, prompts = Repertoire(speaker.enrol, np.random.default_rng(0)), PromptSet.load()
        while (found := await self.shows(r"Dopline  ([\d ]+)\r|([A-Z-]+) \("))[1]:
            digits = found[1].replace(" ", "")
            await asyncio.sleep(len(prompts.pcm(digits)) / 2 / SAMPLE_RATE)
            options = ("--device=mouth", "--rate=8000", "--channels=1", "--format=s16le", "--raw")
            mouth = await asyncio.create_subprocess_exec("pacat", *options, stdin=asyncio.subprocess.PIPE)
            await mouth.communicate(to_pcm(np.concatenate([np.pad(words.say(digit), 200) for digit in digits])))
        return found[2]


@asynccontextmanager
async def phone(folder, *options, token=""):
    terminal = Terminal()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs)
    command = (sys.executable, "-m", "dopline", "phone", *DEVICES, *options)
    env = {**os.environ, "TMPDIR": str(folder), "DOPLINE_TOKEN": token, "DOPLINE_CONFIG": ""}
    terminal.process = await asyncio.create_subprocess_exec(*command, **streams, cwd=folder, env=env)
    try:
        await terminal.shows("Press e to enrol")
        yield terminal
    finally:
        with suppress(ProcessLookupError):
            terminal.process.terminate()
        await terminal.process.wait()
        print(re.sub(r"\r\x1b\[K(  mic[^\r]*)?", "", terminal.text))
        asyncio.get_running_loop().remove_reader(terminal.ours)
        os.close(terminal.ours)
        os.close(terminal.theirs)


async def test_a_voice_enrols_on_the_running_server_and_is_verified(tmp_path, corpus):
    woman, _ = Pair.of(corpus).speakers
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    async with (
        StandInPbx() as pbx,
        served(config := install(tmp_path, [pbx.ami.settings], http={"port": port})) as server,
    ):
        await server.started()
        with open_store(read_config(config)) as store:
            code = store.codes.issue("42").digits
            async with phone(tmp_path, "--account", "42") as terminal:
                terminal.press("e")
                await terminal.shows("enrolment code")
                terminal.press(code + "\n")
                await terminal.shows("Press one to agree")
                terminal.press("1")
                assert await terminal.repeat_digits(woman) == "ENROLLED"
                await terminal.shows("Press e to enrol")
                terminal.press("v")
                assert await terminal.repeat_digits(woman) == "VERIFIED"
                terminal.press("q")
                assert await terminal.process.wait() == 0
            async with phone(tmp_path, "--server", server.url, token="mistaken") as refused:
                refused.press("v")
                await refused.shows("needs an administrator's token")
            assert [call.result for call in store.calls.of("42")] == ["verified", "enrolled"]
            assert [token.name.partition("-")[0] for token in store.tokens.all()] == ["simulator"]
    assert code not in terminal.text
    assert {0, 12} <= {len(bar) for bar in re.findall(r"mic +\[(#*)", terminal.text)}


async def test_with_no_server_it_starts_a_scratch_one_and_leaves_nothing(tmp_path):
    async with phone(tmp_path) as terminal:
        assert "scratch server" in terminal.text
        assert list(tmp_path.glob("dopline-*/dopline.db"))
        terminal.press("v")
        await terminal.shows("Enrol a voice first")
        terminal.press("e")
        await terminal.shows("Press one to agree")
        terminal.press("2")
        await terminal.shows("DECLINED")
        terminal.press("h")
        await terminal.shows("The microphone was silent")
    assert not list(tmp_path.glob("dopline-*"))


@pytest.mark.parametrize(
    ("options", "token", "complaint"),
    [
        (["--server", "https://localhost:0"], "", "DOPLINE_TOKEN"),
        (["--server", "localhost:0"], "a-token", "must be like"),
        (["--server", "http://localhost:port"], "a-token", "must be like"),
        (["--account", " 7"], "", "an account's name"),
        (["--config", "missing.toml"], "", "no such file"),
    ],
)
def test_bad_options_are_explained(capsys, monkeypatch, options, token, complaint):
    monkeypatch.setenv("DOPLINE_TOKEN", token)
    assert main(["phone", *DEVICES, *options]) == 2
    assert complaint in capsys.readouterr().err
