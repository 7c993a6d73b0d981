"""A fault ends its own call, unverified, and the others go on."""

import asyncio
import threading
from contextlib import AsyncExitStack

import pytest

from ivr.jobs.pool import JobPool
from ivr.jobs.runner import JobRunner
from ivr.jobs.verification import Examiner
from ivr.session import Session, dialogue
from ivr.session.jobs import WindUp
from ivr.settings import ServerSettings
from ivr.telephony import pbx as link
from ivr.telephony.audiosocket import Kind, encode
from ivr.telephony.server import Server
from sim.transports.audiosocket import PromptDetector, StandInPbx, stand_in_pbx
from tests.serving import HANG_UP, UNVERIFIED, Impatient, RawLine, until


@pytest.mark.parametrize(
    "garbage",
    [
        encode(0x12, bytes(640)),
        encode(Kind.AUDIO, bytes(321)),
        encode(Kind.AUDIO, bytes(320)) * 5000,
        encode(Kind.ERROR),
    ],
    ids=["16 kHz", "half a sample", "flood", "error frame"],
)
async def test_garbage_ends_its_own_call_with_no_result(backend, garbage):
    async with stand_in_pbx(backend) as pbx:
        good, bad = await RawLine.open(pbx), await RawLine.open(pbx)
        await bad.until_prompted()
        answered = asyncio.create_task(good.ask_for_a_person(pbx))
        bad.writer.write(garbage)
        await bad.until_ended()
        assert bad.request.call_id not in pbx.ami.variables
        assert await answered == "operator"


async def test_a_fault_in_one_session_hands_that_call_back(backend, monkeypatch):
    handle = Session.handle
    monkeypatch.setattr(
        Session,
        "handle",
        lambda self, event, now: 1 / 0 if getattr(event, "key", "") == "9" else handle(self, event, now),
    )
    async with stand_in_pbx(backend) as pbx:
        good, bad = await RawLine.open(pbx), await RawLine.open(pbx)
        await bad.until_prompted()
        bad.writer.write(encode(Kind.KEY, b"9"))
        await bad.until_ended()
        assert (bad.frames[-1], bad.request.call_id in pbx.ami.variables) == (HANG_UP, False)
        assert await good.ask_for_a_person(pbx) == "operator"


async def test_a_crash_in_scoring_verifies_nobody_and_spares_the_next_line(backend, pair, monkeypatch):
    pair.enrol(backend)
    doomed, score = pair.account(pair.speakers[0]), Examiner.score
    monkeypatch.setattr(Examiner, "score", lambda self, of, *rest: 1 / 0 if of == doomed else score(self, of, *rest))
    async with stand_in_pbx(backend) as pbx:
        got = await asyncio.gather(*(pbx.call(pair.ring(speaker)) for speaker in pair.speakers))
    assert [(each.result, each.reason) for each in got] == [("error", "fault"), ("verified", "voice-matched")]
    assert [call.result for call in backend.store.calls.of(doomed)] == ["error"]
    assert backend.store.accounts.get(doomed).failures == 0


async def test_calls_behind_a_database_that_hangs_leave_nothing_queued_but_their_records(backend, monkeypatch):
    released, started = threading.Event(), []
    monkeypatch.setattr(dialogue, "LONGEST_JOB", 0.5)
    monkeypatch.setattr(JobRunner, "run", lambda self, job, at: (started.append(job), released.wait(60)))
    async with stand_in_pbx(backend) as pbx:
        lines = [await RawLine.open(pbx) for _ in range(20)]
        await until(lambda: len(pbx.server.live) == 20 or pbx.server.tally.outcomes)
        for line in lines:
            line.writer.close()
        await until(lambda: not pbx.server.live)
        running = [job for job in started if not isinstance(job, WindUp)]
        released.set()
        await until(lambda: len(started) == len(running) + 20)
        assert len(running) < 20
        assert sum(isinstance(job, WindUp) and job.unrecorded is not None for job in started) == 20


async def test_two_pbxs_get_their_own_results_and_one_outlives_the_other(backend, monkeypatch):
    monkeypatch.setattr(link, "TIMEOUT", 0.2)
    async with AsyncExitStack() as stack:
        one, two = [await stack.enter_async_context(StandInPbx(PromptDetector(backend.prompts))) for _ in range(2)]
        amis, jobs = (
            [one.ami.settings, two.ami.settings],
            JobPool(JobRunner(backend.verifier, backend.store, backend.settings, backend.prompts)),
        )
        server = Server(ServerSettings(port=0), amis, jobs.start, backend.settings, backend.prompts)
        one.port = two.port = (await stack.enter_async_context(server)).port
        callers = [Impatient(key=""), Impatient(key="")]
        calls = asyncio.gather(one.call(callers[0]), two.call(callers[1]))
        await until(lambda: len(server.live) == 2)
        await one.ami.stop()
        callers[0].key = callers[1].key = "0"
        assert await calls == [UNVERIFIED, callers[1].put_through]
        assert (server.tally.undelivered, two.ami.variables) == (1, {})

        await one.ami.start()
        await until(lambda: all(pbx.health == "connected" for pbx in server.pbxs.values()))
        assert await one.call(caller := Impatient()) == caller.put_through
