"""`dopline serve` as a process: its workers, its endpoints and its log, and what it does when things break."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from ivr.admin.setup import open_store
from ivr.config import read_config
from ivr.results import CallRequest, Purpose
from sim.callers.caller import new_call_id
from sim.callers.lines import LINES
from sim.callers.speakers import SYNTHETIC_WORDS
from sim.rig.served import served
from sim.transports.audiosocket import PromptDetector, StandInPbx
from tests.neighbours import own_network
from tests.postgres import running_postgres
from tests.serving import (
    HANG_UP,
    SERVER,
    UNVERIFIED,
    Impatient,
    Pair,
    RawLine,
    brief_prompts,
    install,
    until,
    until_ready,
)
from tests.whole_calls import speakers_in


@pytest.fixture
async def pbx(tmp_path):
    async with StandInPbx(PromptDetector(brief_prompts(tmp_path / "prompts"))) as pbx:
        yield pbx


def workers_of(server):
    return [entry["pid"] for entry in server.log if "connected to version" in entry["message"]]


def job_process_of(worker):
    return int(subprocess.check_output(["pgrep", "--parent", str(worker)]))


async def hold(pbx, caller):
    call = asyncio.create_task(pbx.call(caller))
    await asyncio.wait_for(caller.prompted.wait(), 30)
    return call


async def test_workers_share_the_calls_and_a_crash_takes_only_its_own(pbx, tmp_path):
    config = install(tmp_path, [pbx.ami.settings], server={"max_calls": 1})
    async with served(config, "--workers", "2") as server:
        await server.started()
        pbx.port = server.port
        callers = [Impatient(key=""), Impatient(key="")]
        calls = [await hold(pbx, callers[0])]
        # On a busy machine the full worker can get to the door first, and refuse.
        while not callers[1].prompted.is_set():
            calls[1:] = [asyncio.create_task(pbx.call(callers[1]))]
            await until(lambda: calls[1].done() or callers[1].prompted.is_set())
        await until_ready(server, "full")
        assert await pbx.call(Impatient()) == UNVERIFIED
        await until(lambda: any(entry.get("cause") == "full" for entry in server.log))

        os.kill(workers_of(server)[0], signal.SIGABRT)
        await server.logged("will be replaced")
        callers[0].key = callers[1].key = "0"
        assert set(await asyncio.gather(*calls)) == {UNVERIFIED, callers[0].put_through}

        async def is_whole():
            return json.loads((await server.get("/health"))[1]) == {"workers": 2, "calls": 0, "pbxs": ["connected"]}

        await until(is_whole)
        metrics = await server.metrics()
        assert metrics["worker_restarts_total"] == metrics["calls_total verify caller-asked operator"] == 1
        assert metrics[f"pbx_connected {pbx.ami.settings.address}"] == metrics["store_up"] == 1
        assert metrics["accounts_expiring"] == metrics["expiries_waiting"] == 0
        assert min(metrics["frames_total"], metrics["workers_memory_bytes"]) > 50

        call = await hold(pbx, Impatient(key=""))
        server.process.terminate()
        await until_ready(server, "stopping")
        assert not call.done()
        server.process.terminate()
        assert (await call, await server.process.wait()) == (UNVERIFIED, 0)
    assert all({"time", "level", "pid"} <= set(entry) for entry in server.log)
    assert "Neil" not in str(server.log)


async def test_a_crash_of_the_job_process_drops_no_line(pbx, tmp_path):
    async with served(install(tmp_path, [pbx.ami.settings])) as server:
        await server.started()
        pbx.port = server.port
        call = await hold(pbx, caller := Impatient(key=""))
        await until(lambda: caller.frames > 100)  # it is waiting for a digit, and has no job
        (worker,) = workers_of(server)
        os.kill(job_process_of(worker), signal.SIGSEGV)
        await server.logged("the job process ended")
        caller.key = "0"
        assert (await call, workers_of(server)) == (caller.put_through, [worker])


async def test_calls_that_end_in_our_own_faults_do_not_count(pbx, tmp_path, verifier):
    pair = Pair(speakers_in(SYNTHETIC_WORDS), LINES["clean"])
    holder, account = pair.speakers[0], pair.account(pair.speakers[0])
    with running_postgres() as postgres:
        url = postgres.new_database().render_as_string()
        config = install(tmp_path, [pbx.ami.settings], pair, verifier, store={"url": url, "max_failures": 1})

        async def ring_until_asked():
            caller = pair.ring(holder)
            call = asyncio.create_task(pbx.call(caller))
            await until(lambda: caller.transcript)
            assert store.accounts.get(account).failures == 1
            return caller.request.call_id, call

        async with served(config) as server:
            await server.started()
            pbx.port = server.port
            with open_store(read_config(config)) as store:
                call_id, call = await ring_until_asked()
                await asyncio.to_thread(postgres.stop)
                assert (await call).result == "error"
                await asyncio.to_thread(postgres.start)
                await until(lambda: store.accounts.get(account).failures == 0)
                assert store.calls.get(call_id).reason == "fault"

                _, call = await ring_until_asked()
                os.kill(job_process_of(worker := workers_of(server)[0]), signal.SIGKILL)
                os.kill(worker, signal.SIGKILL)
                assert await call == UNVERIFIED
                await until(lambda: store.accounts.get(account).failures == 0)
            await until_ready(server)
            assert (await pbx.call(pair.ring(holder))).result == "verified"


async def test_kill_9_loses_no_confirmed_enrolment_and_half_writes_none(pbx, tmp_path, corpus, verifier):
    pair = Pair.of(corpus)
    woman, man = pair.speakers
    config = install(tmp_path, [pbx.ami.settings], pair, verifier)
    with open_store(read_config(config)) as store:
        before = store.voices.load(pair.account(man), verifier).enrolment_id
    async with served(config) as server:
        await server.started()
        pbx.port = server.port
        quick = pair.ring(woman, request=CallRequest(new_call_id(), Purpose.ENROL, "new", vouched=True))
        slow = pair.ring(man, request=CallRequest(new_call_id(), Purpose.ENROL, pair.account(man), vouched=True))
        slow.reaction = (3, 3)
        cut_off = asyncio.create_task(pbx.call(slow))
        assert (await pbx.call(quick)).result == "enrolled"
        os.kill(job_process_of(worker := workers_of(server)[0]), signal.SIGKILL)
        os.kill(worker, signal.SIGKILL)
        assert await cut_off == UNVERIFIED
    with open_store(read_config(config)) as store:
        assert store.voices.load("new", verifier)
        assert store.voices.load(pair.account(man), verifier).enrolment_id == before


async def test_with_a_full_disk_nobody_is_verified_until_there_is_room(pbx, tmp_path, corpus, verifier):
    pair = Pair.of(corpus)
    config = install(tmp_path, [pbx.ami.settings], pair, verifier)
    own_mounts, disk = ["unshare", "--map-root-user", "--mount"], tmp_path / "disk"
    if subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    disk.mkdir()
    (disk / "dopline.db").symlink_to(tmp_path / "dopline.db")  # until the small disk is mounted over it
    config.write_text(config.read_text() + '[store]\ndatabase = "disk/dopline.db"\n')
    on_a_small_disk = 'mount -t tmpfs -o size=12m none "$0" && cp "$0"/../dopline.db "$0" && exec "$@"'
    async with served(config, prefix=[*own_mounts, "sh", "-c", on_a_small_disk, str(disk)]) as server:
        await server.started()
        pbx.port = server.port
        filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
        with suppress(OSError):
            filler.write_bytes(bytes(13 << 20))
        await until_ready(server, "the disk is full")
        assert (await pbx.call(pair.ring(pair.speakers[0]))).result == "error"
        filler.unlink()
        await until_ready(server)
        assert (await pbx.call(pair.ring(pair.speakers[0]))).result == "verified"


async def test_calls_go_straight_back_whenever_no_worker_is_ready(pbx, tmp_path):
    async def rings_in_vain():
        """Neither a frame of dead air nor a reset, but the frame that hands the call back."""
        line = await RawLine.open(pbx)
        await line.until_ended()
        return line.frames == [HANG_UP]

    async def is_answered():
        await until_ready(server)
        return await (await RawLine.open(pbx)).ask_for_a_person(pbx) == "operator"

    with own_network():
        await pbx.ami.stop()
        await pbx.ami.start()
        pbx.port = SERVER["port"]
        async with served(install(tmp_path, [pbx.ami.settings], server=SERVER)) as server:
            with frozen(await child_of(server.process.pid)):  # at start
                assert await rings_in_vain()
            await server.started()
            assert await is_answered()

            (worker,) = workers_of(server)
            with frozen(await replacement(await child_of(worker), worker)):
                assert await rings_in_vain()
            assert await is_answered()

            with frozen(worker):  # stuck, and not yet given up on
                assert await rings_in_vain()
            with frozen(await replacement(worker, server.process.pid)):
                assert await rings_in_vain()
            assert await is_answered()
            assert (await server.metrics())["refused_calls_total not-ready"] == 4


async def child_of(parent, other_than=None):
    """Once it runs Python afresh: until then, stopping it would stop its parent too."""
    command = ["pgrep", "--parent", str(parent), "--full", "run_child"]
    async with asyncio.timeout(60):
        while True:
            for pid in map(int, subprocess.run(command, capture_output=True).stdout.split()):
                if pid != other_than and os.getpgid(pid) == pid and command_of(pid) != command_of(parent):
                    return pid
            await asyncio.sleep(0.01)


def command_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes()


async def replacement(child, parent):
    os.kill(child, signal.SIGKILL)
    return await child_of(parent, other_than=child)


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
