"""Real speech and real time, over TCP from the stand-in PBX."""

import asyncio
import time
import uuid
from dataclasses import replace

import numpy as np
import pytest

from ivr.actions import Heard
from ivr.jobs import IsLocked
from ivr.results import CallRequest, Reason
from ivr.session import Session
from ivr.settings import CallSettings
from ivr.telephony import announcements, server
from ivr.telephony.frames import FrameParser, Kind, encode
from sim.audiosocket import stand_in_pbx, whole_frames
from sim.caller import new_call_id
from sim.cast import Cast, scratch_stage
from sim.lines import LINES
from sim.speakers import Repertoire, read_speakers

HANG_UP = (Kind.HANG_UP, b"")


@pytest.fixture
def stage(verifier):
    with scratch_stage(verifier, CallSettings(adapt=False), lockouts=False) as stage:
        yield stage


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(announcements, "PATIENCE", 0.3)
    monkeypatch.setattr(server, "PATIENCE", 0.3)


class RawLine:
    """A PBX's socket, worked by hand."""

    @classmethod
    async def open(cls, pbx, announce=True, call_id=None, identify=True):
        line = cls()
        line.request = CallRequest(call_id or new_call_id(), account="1")
        if announce:
            pbx.ami.announce(line.request, line.request.call_id)
        line.reader, line.writer = await asyncio.open_connection("127.0.0.1", pbx.server.port)
        if identify:
            line.writer.write(encode(Kind.UUID, uuid.UUID(line.request.call_id).bytes))
        line.frames, line.parser = [], FrameParser()
        return line

    async def read_until(self, done):
        async with asyncio.timeout(30):
            while not done() and (data := await self.reader.read(65536)):
                self.frames += self.parser.feed(data)

    async def until_prompted(self):
        await self.read_until(lambda: self.prompted)

    async def until_ended(self):
        try:
            await self.read_until(lambda: HANG_UP in self.frames)
        except ConnectionError:
            pass
        finally:
            self.writer.close()

    async def ask_for_a_person(self, pbx):
        await self.until_prompted()
        self.writer.write(encode(Kind.KEY, b"0"))
        await self.until_ended()
        return pbx.ami.variables[self.request.call_id].get(f"DOPLINE_RESULT_{self.request.call_id}")

    @property
    def prompted(self):
        return any(any(payload) for _, payload in self.frames)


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


async def test_the_verdict_is_the_same_however_audio_is_framed(stage, corpus):
    holder, impostor = read_speakers(corpus / "dev" / "words.csv")[:2]
    cast = Cast([holder, impostor], LINES["clean"])
    cast.enrol(stage)
    framings = [whole_frames, byte_by_byte, reframed(160), reframed(480), reframed(640), reframed(320, 4)]
    framings.append(silence_suppressed)

    def ring(speaker):
        # The holder repeats enrolment words, so that the verdict does not hang on which digits are drawn.
        rng = np.random.default_rng(1)
        caller = cast.caller(speaker, holder, Repertoire(speaker.enrol, rng), rng)
        caller.reaction = (0.1, 0.2)
        return caller

    callers = [ring(holder) for _ in framings]
    async with stand_in_pbx(replace(stage, settings=replace(stage.settings, group_size=3))) as pbx:
        *genuine, turned_away = await asyncio.gather(*map(pbx.call, callers, framings), pbx.call(ring(impostor)))
    assert [(got.result, got.account) for got in genuine] == [("verified", cast.account(holder))] * len(framings)
    assert (turned_away.result, turned_away.reason) == ("rejected", "voice-differs")
    assert all(any(isinstance(action, Heard) for _, action in caller.transcript) for caller in callers)


async def test_frames_flow_while_a_job_blocks(stage, monkeypatch):
    blocked = asyncio.Event()
    blocked.set()

    def slow(*_):
        while blocked.is_set():
            time.sleep(0.01)
        return False

    monkeypatch.setattr(IsLocked, "run", slow)
    async with stand_in_pbx(stage) as pbx:
        started = time.monotonic()
        line = await RawLine.open(pbx)
        try:
            await line.read_until(lambda: len(line.frames) >= 50)
        finally:
            blocked.clear()
        assert set(line.frames) == {(Kind.AUDIO, bytes(320))}
        assert time.monotonic() - started >= 49 * 0.02
        assert await line.ask_for_a_person(pbx) == "operator"


async def test_with_no_frames_at_all_the_call_times_out_by_the_clock(stage):
    async with stand_in_pbx(replace(stage, settings=CallSettings(retries=0, answer_timeout=1))) as pbx:
        line = await RawLine.open(pbx)
        await line.until_ended()
        assert pbx.ami.variables[line.request.call_id][f"DOPLINE_RESULT_{line.request.call_id}"] != "verified"
        assert line.frames[-1] == HANG_UP
        assert {len(payload) for _, payload in line.frames[:-1]} == {320}


async def test_audio_may_overtake_its_announcement(stage):
    async with stand_in_pbx(stage) as pbx:
        line = await RawLine.open(pbx, announce=False)
        await line.read_until(lambda: len(line.frames) >= 5)
        assert not line.prompted
        pbx.ami.announce(line.request, line.request.call_id)
        assert await line.ask_for_a_person(pbx) == "operator"


async def test_only_an_announced_call_is_served_and_only_once(stage, impatient):
    async with stand_in_pbx(stage) as pbx:
        first = await RawLine.open(pbx)
        await first.until_prompted()
        for options in ({}, {"identify": False}, {"call_id": first.request.call_id}):
            stranger = await RawLine.open(pbx, announce=False, **options)
            await stranger.until_ended()
            assert (stranger.frames[-1], stranger.prompted) == (HANG_UP, False)
        assert await first.ask_for_a_person(pbx) == "operator"


async def test_past_the_limit_a_call_goes_straight_back(stage):
    async with stand_in_pbx(stage, max_calls=1) as pbx:
        first = await RawLine.open(pbx)
        await first.until_prompted()
        second = await RawLine.open(pbx)
        await second.until_ended()
        assert second.frames == [HANG_UP]
        first.writer.close()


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
async def test_garbage_ends_its_own_call_with_no_result(stage, garbage):
    async with stand_in_pbx(stage) as pbx:
        good, bad = await RawLine.open(pbx), await RawLine.open(pbx)
        await bad.until_prompted()
        bad.writer.write(garbage)
        await bad.until_ended()
        assert bad.request.call_id not in pbx.ami.variables
        assert await good.ask_for_a_person(pbx) == "operator"


async def test_a_fault_in_one_session_hands_that_call_back(stage, monkeypatch):
    handle = Session.handle
    monkeypatch.setattr(
        Session,
        "handle",
        lambda self, event, now: 1 / 0 if getattr(event, "key", "") == "9" else handle(self, event, now),
    )
    async with stand_in_pbx(stage) as pbx:
        good, bad = await RawLine.open(pbx), await RawLine.open(pbx)
        await bad.until_prompted()
        bad.writer.write(encode(Kind.KEY, b"9"))
        await bad.until_ended()
        assert (bad.frames[-1], bad.request.call_id in pbx.ami.variables) == (HANG_UP, False)
        assert await good.ask_for_a_person(pbx) == "operator"


async def test_a_hang_up_is_recorded_and_sets_nothing(stage):
    stage.store.codes.issue("1")
    async with stand_in_pbx(stage) as pbx:
        line = await RawLine.open(pbx)
        await line.until_prompted()
        line.writer.close()
        await pbx.server.drain()
        assert not pbx.ami.variables
    assert [call.reason for call in stage.store.calls.of("1")] == [Reason.HUNG_UP]
