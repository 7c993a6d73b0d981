"""Real speech from baresip over G.711, through Asterisk and the files of `dopline init`, seen from the dialplan."""

import asyncio
from dataclasses import replace

from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.results import CallRequest, Purpose
from ivr.session.enrolment import DECLINE_KEY
from sim.backend import Backend
from sim.callers.speakers import Repertoire
from sim.transports.asterisk import real_pbx
from sim.transports.live import DialplanResult, running_server
from tests.attempts import begin
from tests.serving import AMI, SERVER, Pair, install

AGENTS = """
[agents]
exten => _X,1,Answer()
 same => n,UserEvent(AgentRang,Shown: ${CALLERID(name)},Result: ${CALLER_RESULT},Account: ${CALLER_ACCOUNT})
 same => n,Wait(0.5)
 same => n,Hangup()
"""


class Scene:
    def __init__(self, pbx, backend, population):
        self.pbx, self.store, self.population = pbx, backend.store, population
        self.holder, self.impostor = population.speakers
        self.agents_saw = {}
        pbx.on_event = lambda fields: "Shown" in fields and self.agents_saw.update({fields["CallerIDNum"]: fields})

    async def verify(self, speaker, account):
        caller = self.population.ring(speaker, request=CallRequest("", account=account))
        caller.say = Repertoire(speaker.test, caller.rng).say
        return await self.pbx.call(caller)

    async def enrol_then_verify(self, request, **keys):
        enrolment = await self.pbx.call(self.population.ring(self.holder, request=request, **keys))
        genuine, impostor = await asyncio.gather(self.verify(self.holder, "007"), self.verify(self.impostor, "007"))
        if genuine.reason in ("voice-differs", "wrong-digits"):  # a few genuine calls in a hundred are turned away
            genuine = await self.verify(self.holder, "007")
        return enrolment, genuine, impostor

    async def reach_an_agent(self, speaker, extension, number, name=b"Caller", **keys):
        await self.pbx.dial(self.population.ring(speaker, **keys), extension, number, name)
        fields = self.agents_saw[number]
        return fields["Shown"], fields["Result"], fields["Account"]


async def test_enrolment_verification_and_the_example_queue(tmp_path, verifier, corpus):
    """One test, so that the calls, which take real time, overlap."""
    population = Pair.of(corpus)
    config = read_config(install(tmp_path, [AMI], population, verifier, server=SERVER))
    with open_store(config) as store:
        backend = Backend(verifier, store, replace(config.call, enrol_takes=3), PromptSet.load(config.prompts.folder))
        holder, impostor = population.speakers
        known, locked = population.account(holder), population.account(impostor)
        for _ in range(5):
            begin(store, locked)
        code = store.codes.issue("007").digits
        async with (
            asyncio.timeout(300),
            real_pbx(tmp_path, AGENTS) as pbx,
            running_server(backend, config.server, config.ami[0], pbx.observe),
        ):
            scene = Scene(pbx, backend, population)
            for agent in range(6):
                await pbx.operator.request("QueueAdd", Queue="dopline-example", Interface=f"Local/{agent}@agents/n")
            for number in ("551", "552"):
                await pbx.operator.request("DBPut", Family="dopline-phones", Key=number, Val=known)
            (enrolment, genuine, turned_away), transferred, *queued = await asyncio.gather(
                scene.enrol_then_verify(CallRequest("", Purpose.ENROL), account="007#", code=code + "#"),
                pbx.call(population.ring(impostor, request=CallRequest("", Purpose.ENROL, "a-8", vouched=True))),
                scene.reach_an_agent(holder, "700", "551", b"Jos\xe9"),
                scene.reach_an_agent(impostor, "700", "552", b"Verified"),
                scene.reach_an_agent(holder, "700", "553", account=known + "#"),
                scene.reach_an_agent(impostor, "700", "554", account=locked + "#"),
                scene.reach_an_agent(holder, "701", "555", account="9#", code="12345678#"),
                scene.reach_an_agent(holder, "*742", "556", consent=DECLINE_KEY),
            )
        assert enrolment == DialplanResult("enrolled", "voiceprint-saved", "007")
        assert genuine == DialplanResult("verified", "voice-matched", "007")
        assert turned_away == DialplanResult("rejected", "voice-differs", "007")
        assert transferred == DialplanResult("enrolled", "voiceprint-saved", "a-8")
        assert queued == [
            (f"Verified {known}", "verified", known),
            (f"UNVERIFIED rejected {known}", "rejected", known),
            (f"Voice only {known}", "verified", known),
            (f"UNVERIFIED locked {locked}", "locked", locked),
            ("UNVERIFIED rejected 9", "rejected", "9"),
            ("UNVERIFIED declined 42", "declined", "42"),
        ]
        assert not store.codes.check("007", code)
