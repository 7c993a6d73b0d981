"""`dopline serve` as a process beside a real Asterisk, and what the dialplan sees when either goes away."""

import asyncio
import os
import shutil
from dataclasses import replace

import pytest

from ivr.telephony.ami import AmiConnection, AmiRefusal
from sim.rig.served import served
from sim.transports.asterisk import real_pbx
from tests.neighbours import listening
from tests.serving import AMI, SERVER, UNVERIFIED, Impatient, install, until_ready
from verifier.model import SHIPPED_MODEL

ALREADY_VERIFIED = """
exten => 1,1,Set(__DOPLINE_RESULT=verified)
 same => n,Set(DOPLINE_ACCOUNT=1234)
 same => n,Gosub(dopline-verify,s,1(999))
 same => n,UserEvent(After,Result: ${DOPLINE_RESULT}/${DOPLINE_ACCOUNT}/${LEN(${DOPLINE_CALL_ID})})
"""


async def test_with_the_server_down_the_call_goes_on_unverified(tmp_path):
    install(tmp_path, [AMI], server=SERVER)
    async with asyncio.timeout(60), real_pbx(tmp_path, ALREADY_VERIFIED) as pbx:
        assert await pbx.call(Impatient()) == UNVERIFIED
        events = asyncio.Queue()
        pbx.on_event = lambda fields: fields["UserEvent"] == "After" and events.put_nowait(fields["Result"])
        await pbx.dial(Impatient(), "1", "555")
        assert await events.get() == "error//36"


async def test_while_the_server_starts_calls_go_straight_on_unverified(tmp_path):
    (model := tmp_path / "model").mkdir()
    shutil.copy(SHIPPED_MODEL / "model.json", model)
    os.mkfifo(model / "acoustic.onnx")  # on which the job process waits
    config = install(tmp_path, [AMI], server=SERVER, verifier={"model": "model"})
    async with asyncio.timeout(120), real_pbx(tmp_path) as pbx, served(config) as server:
        await listening("127.0.0.1", SERVER["port"])
        await server.logged("no worker is ready")
        since = len(server.log)
        assert await pbx.call(Impatient()) == UNVERIFIED
        await server.logged("no worker is ready", since)
        await asyncio.to_thread((model / "acoustic.onnx").write_bytes, b"")
        assert await server.process.wait() == 2


async def test_the_server_outlives_a_pbx_restart_and_finishes_its_calls_on_sigterm(tmp_path):
    config = install(tmp_path, [AMI], server={**SERVER, "max_calls": 1})
    async with asyncio.timeout(120), real_pbx(tmp_path) as pbx, served(config) as server:
        await server.started()
        pbx.stop()
        await until_ready(server, "no PBX is connected")
        await pbx.start()
        await until_ready(server)
        caller = Impatient(key="")
        call = asyncio.create_task(pbx.call(caller))
        await caller.prompted.wait()
        assert await pbx.call(Impatient()) == UNVERIFIED  # one more than max_calls
        server.process.terminate()
        await server.logged("stopping after")
        caller.key = "0"
        assert await call == caller.put_through
        assert await server.process.wait() == 0


async def test_the_dialplan_fails_over_past_a_server_that_is_down_and_one_killed_in_mid_call(tmp_path):
    advertised = ["127.0.0.1:9000", "127.0.0.1:9001", "[::1]:9002"]
    first = install(tmp_path, [AMI], server={"port": 9001, "advertised": advertised})
    second = install(tmp_path / "second", [AMI], server={"host": "::1", "port": 9002})
    async with asyncio.timeout(120), real_pbx(tmp_path) as pbx, served(first) as doomed, served(second) as survivor:
        await asyncio.gather(doomed.started(), survivor.started())
        caller = Impatient(key="")
        call = asyncio.create_task(pbx.call(caller))
        await caller.prompted.wait()
        doomed.process.kill()
        await doomed.reading
        caller.key = "0"
        assert await call == caller.put_through
        assert (await survivor.logged("a call ended"))["result"] == "operator"

        caller = Impatient(key="")
        call = asyncio.create_task(pbx.call(caller))
        await caller.prompted.wait()
        survivor.process.kill()
        assert await call == UNVERIFIED


async def test_a_wrong_password_stops_start_up(tmp_path):
    install(tmp_path, [AMI], server=SERVER)
    mistaken = install(tmp_path / "mistaken", [replace(AMI, secret="wrong")])
    async with asyncio.timeout(120), real_pbx(tmp_path), served(mistaken) as server:
        await server.logged("dopline: Asterisk at 127.0.0.1:5038: Login: Authentication failed")
        assert await server.process.wait() == 2


async def test_the_manager_user_can_neither_place_calls_nor_run_commands(tmp_path):
    install(tmp_path, [AMI], server=SERVER)
    async with real_pbx(tmp_path):
        connection = AmiConnection(AMI.host, AMI.port, lambda name, fields: None)
        await connection.open()
        await connection.request("Login", Username=AMI.username, Secret=AMI.secret)
        for action in ("Originate", "Command", "GetConfig", "UserEvent"):
            with pytest.raises(AmiRefusal, match="Permission denied"):
                await connection.request(action)
        connection.close()
