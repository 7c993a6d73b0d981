"""`dopline serve` as a process beside a real Asterisk, and what the dialplan sees when either goes away."""

import asyncio
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import pytest

from ivr.playout import SILENCE
from ivr.results import CallRequest
from ivr.telephony.ami import AmiConnection, AmiRefusal
from sim.asterisk import real_pbx
from sim.live import DialplanResult

UNVERIFIED = DialplanResult("error", "no-result", "")
ALREADY_VERIFIED = """
exten => 1,1,Set(__DOPLINE_RESULT=verified)
 same => n,Set(DOPLINE_ACCOUNT=1234)
 same => n,Gosub(dopline-verify,s,1(999))
 same => n,UserEvent(After,Result: ${DOPLINE_RESULT}/${DOPLINE_ACCOUNT}/${LEN(${DOPLINE_CALL_ID})})
"""


@dataclass
class Impatient:
    """Presses a key a second after first hearing anything."""

    key: str = "0"
    request: CallRequest = field(default_factory=lambda: CallRequest("", account="O'Neil 007 é"))
    prompted: asyncio.Event = field(default_factory=asyncio.Event)
    hung_up: bool = False
    frames: int = 0

    def exchange(self, received):
        if any(received):
            self.prompted.set()
        self.frames += self.prompted.is_set()
        return SILENCE, self.key if self.frames == 50 else ""


@asynccontextmanager
async def serving(installation):
    command = [sys.executable, "-m", "dopline", "serve", "--config", installation / "dopline.toml"]
    server = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    try:
        async with asyncio.timeout(120):
            yield server
    finally:
        if server.returncode is None:
            server.kill()
        await server.communicate()


async def test_with_the_server_down_the_call_goes_on_unverified(installation):
    async with asyncio.timeout(60), real_pbx(installation, ALREADY_VERIFIED) as pbx:
        assert await pbx.call(Impatient()) == UNVERIFIED
        events = asyncio.Queue()
        pbx.on_event = lambda fields: fields["UserEvent"] == "After" and events.put_nowait(fields["Result"])
        await pbx.dial(Impatient(), "1", "555")
        assert await events.get() == "error//36"


async def test_the_server_outlives_a_pbx_restart_and_finishes_its_calls_on_sigterm(installation):
    async with real_pbx(installation) as pbx, serving(installation) as server:
        await server.stderr.readuntil(b"answering calls")
        pbx.stop()
        await server.stderr.readuntil(b"trying again")
        await pbx.start()
        await server.stderr.readuntil(b"connected to version")
        caller = Impatient()
        call = asyncio.create_task(pbx.call(caller))
        await caller.prompted.wait()
        server.terminate()
        assert await call == DialplanResult("operator", "caller-asked", caller.request.account)
        assert await server.wait() == 0
        assert b"Neil" not in await server.stderr.read()


async def test_a_server_killed_in_mid_call_leaves_it_unverified(installation):
    async with real_pbx(installation) as pbx, serving(installation) as server:
        await server.stderr.readuntil(b"answering calls")
        caller = Impatient(key="")
        call = asyncio.create_task(pbx.call(caller))
        await caller.prompted.wait()
        server.kill()
        assert await call == UNVERIFIED


async def test_a_wrong_password_stops_start_up(installation):
    async with real_pbx(installation) as pbx:
        config = installation / "dopline.toml"
        config.write_text(config.read_text().replace(pbx.config.ami[0].secret, "wrong"))
        async with serving(installation) as server:
            assert b"Authentication failed" in await server.stderr.read()
            assert await server.wait() == 2


async def test_the_manager_user_can_neither_place_calls_nor_run_commands(installation):
    async with real_pbx(installation) as pbx:
        ami = pbx.config.ami[0]
        connection = AmiConnection(ami.host, ami.port, lambda name, fields: None)
        await connection.open()
        await connection.request("Login", Username=ami.username, Secret=ami.secret)
        for action in ("Originate", "Command", "GetConfig", "UserEvent"):
            with pytest.raises(AmiRefusal, match="Permission denied"):
                await connection.request(action)
        connection.close()
