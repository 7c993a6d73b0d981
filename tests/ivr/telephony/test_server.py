"""Real speech and real time, over TCP from the stand-in PBX."""

import asyncio
import gc
import time
from dataclasses import replace

import numpy as np
import pytest

from ivr.jobs.runner import JobRunner
from ivr.results import Reason
from ivr.session import Session
from ivr.session.actions import Heard
from ivr.settings import CallSettings
from ivr.telephony import pbx as announcements
from ivr.telephony import server
from ivr.telephony.audiosocket import AudioSocket, Kind, encode
from ivr.telephony.driver import Driver
from sim.transports.audiosocket import stand_in_pbx, whole_frames
from tests.serving import HANG_UP, RawLine


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(announcements, "PATIENCE", 0.3)
    monkeypatch.setattr(server, "PATIENCE", 0.3)


def byte_by_byte(pcm, key):
    frame = whole_frames(pcm, key)[0]
    return [*(frame[n : n + 1] for n in range(6)), frame[6:]]


def reframed(size, at_once=1):
    pending = bytearray()

    def frames(pcm, key):
        pending.extend(pcm)
        while len(pending) >= size * at_once:
            yield b"".join(encode(Kind.AUDIO, pending[n * size : (n + 1) * size]) for n in range(at_once))
            del pending[: size * at_once]

    return frames


def silence_suppressed(pcm, key):
    return whole_frames(pcm, key) if np.abs(np.frombuffer(pcm, "<i2")).max() > 8 else []


async def test_the_verdict_is_the_same_however_audio_is_framed(backend, pair):
    holder, impostor = pair.speakers
    pair.enrol(backend)
    framings = [whole_frames, byte_by_byte, reframed(160), reframed(480), reframed(640), reframed(320, 4)]
    framings.append(silence_suppressed)

    callers, stranger = [pair.ring(holder) for _ in framings], pair.ring(impostor, holder)
    async with stand_in_pbx(backend) as pbx:
        *genuine, turned_away = await asyncio.gather(*map(pbx.call, callers, framings), pbx.call(stranger))
    assert [(got.result, got.account) for got in genuine] == [("verified", pair.account(holder))] * len(framings)
    assert (turned_away.result, turned_away.reason) == ("rejected", "voice-differs")
    assert all(any(isinstance(action, Heard) for _, action in caller.transcript) for caller in callers)


async def test_frames_flow_while_a_job_blocks(backend, monkeypatch):
    blocked = asyncio.Event()
    blocked.set()

    run = JobRunner.run

    def slow(runner, *job):
        while blocked.is_set():
            time.sleep(0.01)
        return run(runner, *job)

    monkeypatch.setattr(JobRunner, "run", slow)
    async with stand_in_pbx(backend) as pbx:
        started = time.monotonic()
        line = await RawLine.open(pbx)
        try:
            await line.read_until(lambda: len(line.frames) >= 50)
        finally:
            blocked.clear()
        assert set(line.frames) == {(Kind.AUDIO, bytes(320))}
        assert time.monotonic() - started >= 49 * 0.02
        assert await line.ask_for_a_person(pbx) == "operator"


async def test_with_no_frames_at_all_the_call_times_out_by_the_clock(backend):
    async with stand_in_pbx(replace(backend, settings=CallSettings(retries=0, answer_timeout=1))) as pbx:
        line = await RawLine.open(pbx)
        await line.until_ended()
        assert pbx.ami.variables[line.request.call_id][f"DOPLINE_RESULT_{line.request.call_id}"] != "verified"
        assert line.frames[-1] == HANG_UP
        assert {len(payload) for _, payload in line.frames[:-1]} == {320}


async def test_audio_may_overtake_its_announcement(backend):
    async with stand_in_pbx(backend) as pbx:
        line = await RawLine.open(pbx, announce=False)
        await line.read_until(lambda: len(line.frames) >= 5)
        assert not line.prompted
        pbx.ami.announce(line.request, line.request.call_id)
        assert await line.ask_for_a_person(pbx) == "operator"


async def test_only_an_announced_call_is_served_and_only_once(backend, impatient):
    async with stand_in_pbx(backend) as pbx:
        first = await RawLine.open(pbx)
        await first.until_prompted()
        for options in ({}, {"identify": False}, {"call_id": first.request.call_id}):
            stranger = await RawLine.open(pbx, announce=False, **options)
            await stranger.until_ended()
            assert (stranger.frames[-1], stranger.prompted) == (HANG_UP, False)
        assert await first.ask_for_a_person(pbx) == "operator"


async def test_past_the_limit_a_call_goes_straight_back(backend):
    async with stand_in_pbx(backend, max_calls=1) as pbx:
        first = await RawLine.open(pbx)
        await first.until_prompted()
        second = await RawLine.open(pbx)
        await second.until_ended()
        assert second.frames == [HANG_UP]
        first.writer.close()


async def test_a_hang_up_is_recorded_and_sets_nothing(backend):
    backend.store.codes.issue("1")
    async with stand_in_pbx(backend) as pbx:
        line = await RawLine.open(pbx)
        await line.until_prompted()
        line.writer.close()
        await pbx.server.drain()
        assert not pbx.ami.variables
    assert [call.reason for call in backend.store.calls.of("1")] == [Reason.HUNG_UP]


async def test_calls_leave_nothing_behind_in_memory(backend):
    def remains():
        gc.collect()
        return [
            each
            for each in gc.get_objects()
            if type(each) in (AudioSocket, Session, Driver) and id(each) not in earlier
        ]

    earlier = ()
    earlier = {id(each): each for each in remains()}
    async with stand_in_pbx(backend, max_calls=20) as pbx:
        lines = [await RawLine.open(pbx) for _ in range(30)]
        for line in lines[:10]:
            line.writer.close()
        await asyncio.gather(*(line.ask_for_a_person(pbx) for line in lines[10:]))
        await pbx.server.drain()
        assert pbx.server.tally.outcomes
        assert (remains(), pbx.server.live) == ([], {})
