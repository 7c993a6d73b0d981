"""The AMI link, against the stand-in. tests/dialplans has the real Asterisk."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from ivr.results import CallRequest, Outcome, Purpose, Reason, Result
from ivr.settings import ServerSettings
from ivr.telephony import ami, pbx
from ivr.telephony import pbx as announcements
from ivr.telephony.ami import AmiError
from ivr.telephony.pbx import Announcement, Announcements, Health, Pbx, is_too_old
from sim.rig.stand_in_ami import StandInAmi

CALL_ID = str(uuid.UUID(int=1))
REQUEST = CallRequest(CALL_ID, account="007", caller_id="+15550100")
VERIFIED = Outcome(Result.VERIFIED, Reason.VOICE_MATCHED, CALL_ID, "007")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(pbx, "RETRY_INTERVAL", 0.05)


@asynccontextmanager
async def linked(version="22.4.0", **overrides):
    asterisk = StandInAmi(version)
    await asterisk.start()
    link = Pbx(replace(asterisk.settings, **overrides), ServerSettings(), Announcements())
    task = asyncio.create_task(link.stay_connected())
    try:
        await link.tried.wait()
        yield asterisk, link
    finally:
        task.cancel()
        await asterisk.stop()


async def until(link, health):
    async with asyncio.timeout(10):
        while link.health is not health:
            await asyncio.sleep(0.005)


async def test_the_result_is_set_last_and_on_the_calls_own_channel():
    async with linked() as (asterisk, link):
        await link.set_result("PJSIP/a-1", VERIFIED)
        assert list(asterisk.variables) == ["PJSIP/a-1"]
        assert list(asterisk.variables["PJSIP/a-1"].items()) == [
            (f"DOPLINE_ACCOUNT_{CALL_ID}", "007"),
            (f"DOPLINE_REASON_{CALL_ID}", "voice-matched"),
            (f"DOPLINE_RESULT_{CALL_ID}", "verified"),
        ]


@pytest.mark.parametrize(
    ("channel", "account"),
    [("", "007"), (" ", "007"), ("a\r\nVariable: X", "007"), ("a", "7\r\n\r\nAction: Ping"), ("a", "7\n")],
)
async def test_an_empty_channel_or_a_line_break_sets_nothing(channel, account):
    async with linked() as (asterisk, link):
        with pytest.raises(AmiError):
            await link.set_result(channel, replace(VERIFIED, account=account))
        assert not asterisk.variables


async def test_no_result_is_set_if_its_account_was_not():
    async with linked() as (asterisk, link):
        respond = asterisk.respond
        asterisk.respond = lambda action: "Error" if "ACCOUNT" in action["Variable"] else respond(action)
        with pytest.raises(AmiError):
            await link.set_result("a", VERIFIED)
        assert not asterisk.variables


async def test_many_results_at_once_stay_apart():
    async with linked() as (asterisk, link):
        await asyncio.gather(*(link.set_result(f"c{n}", replace(VERIFIED, account=str(n))) for n in range(100)))
        assert all(asterisk.variables[f"c{n}"][f"DOPLINE_ACCOUNT_{CALL_ID}"] == str(n) for n in range(100))


@pytest.mark.parametrize(
    "name",
    [b"Jos\xe9", *(f"x{mark}Channel: other".encode() for mark in "\u2028\x85\v\x1c\n")],
)
async def test_a_callers_name_neither_kills_the_listener_nor_forges_a_field(name):
    async with linked() as (asterisk, link):
        asterisk.announce(REQUEST, "own", name)
        assert await link.announcements.claim(CALL_ID) == Announcement(REQUEST, "own", asterisk.settings.address)


async def test_a_character_split_between_reads():
    async with linked() as (asterisk, link):
        whole = []
        send, asterisk.broadcast = asterisk.broadcast, whole.append
        asterisk.announce(REQUEST, "PJSIP/zoë")
        cut = whole[0].index("ë".encode()) + 1
        send(whole[0][:cut])
        await asyncio.sleep(0.05)
        send(whole[0][cut:])
        assert await link.announcements.claim(CALL_ID) == Announcement(REQUEST, "PJSIP/zoë", asterisk.settings.address)


@pytest.mark.parametrize(
    ("request_", "channel"),
    [
        (REQUEST, ""),
        (replace(REQUEST, account="7\r\nX: y"), "a"),
        (replace(REQUEST, purpose="other"), "a"),
        (CallRequest(CALL_ID, Purpose.ENROL, "", vouched=True), "a"),
    ],
)
async def test_an_unfit_announcement_admits_nobody(monkeypatch, request_, channel):
    monkeypatch.setattr(announcements, "PATIENCE", 0.2)
    async with linked() as (asterisk, link):
        asterisk.announce(request_, channel)
        await link.set_result("a", VERIFIED)  # its response follows the event
        assert await link.announcements.claim(CALL_ID) is None


async def test_idleness_does_not_end_the_listener(monkeypatch):
    monkeypatch.setattr(ami, "TIMEOUT", 1)
    async with linked() as (asterisk, link):
        asterisk.respond = lambda action: "Error"  # so that a new connection could not hide a lost one
        await asyncio.sleep(1.5)
        asterisk.announce(REQUEST, "a")
        assert await link.announcements.claim(CALL_ID)
        assert link.health is Health.CONNECTED


async def test_it_reconnects_after_a_restart_and_health_shows_it():
    async with linked() as (asterisk, link):
        await asterisk.stop()
        await until(link, Health.UNREACHABLE)
        result = asyncio.create_task(link.set_result("a", VERIFIED))
        await asterisk.start()
        await result
        assert link.health is Health.CONNECTED
        asterisk.announce(REQUEST, "a")
        assert await link.announcements.claim(CALL_ID)


async def test_a_pbx_that_stops_answering_is_noticed(monkeypatch):
    monkeypatch.setattr(pbx, "PING_INTERVAL", 0.05)
    async with linked() as (asterisk, link):
        monkeypatch.setattr(ami, "TIMEOUT", 0.2)
        asterisk.respond = lambda action: ""
        await until(link, Health.UNREACHABLE)
        del asterisk.respond
        await until(link, Health.CONNECTED)


async def test_a_wrong_password_is_reported_without_the_password():
    async with linked(secret="hunter2") as (_, link):
        assert link.health is Health.REFUSED
        assert "Authentication failed" in link.status
        assert "hunter2" not in link.status


async def test_an_old_asterisk_is_told_so():
    async with linked("20.13.0") as (_, link):
        assert link.health is Health.TOO_OLD
        assert "20.13.0 is too old: Dopline needs 20.14, 21.9, 22.4 or later" in link.status


def test_versions():
    assert all(map(is_too_old, ["18.26.1", "20.6.0~dfsg+~cs6.13", "21.8.0", "22.3.0", "certified-20.7-cert4"]))
    assert not any(map(is_too_old, ["20.14.0", "21.9.1", "22.10.1+dfsg", "23.0.0", "GIT-master-1a2b3c", ""]))
