"""A policy's name goes from a dialplan's Gosub to the store."""

import asyncio

from ivr.admin.setup import open_store
from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.store import Policy
from sim.backend import Backend
from sim.transports.asterisk import real_pbx
from sim.transports.live import running_server
from tests.serving import AMI, SERVER, Pair, install, until
from verifier.decision import OperatingPoint

# The outer Gosub's second argument must not be taken for a policy.
CHOOSING = """
[phones](+)
exten => 801,1,Gosub(dopline-verify,s,1(1001,pilot))
 same => n,Goto(report,s,1)
exten => 802,1,Gosub(dopline-verify,s,1(1001,pilto))
 same => n,Goto(report,s,1)
exten => 803,1,Gosub(outer,s,1(1001,pilot))
 same => n,Goto(report,s,1)
[outer]
exten => s,1,Gosub(dopline-verify,s,1(${ARG1}))
 same => n,Return()
[report]
exten => s,1,UserEvent(Ended,Ending: ${DOPLINE_RESULT} ${DOPLINE_REASON})
 same => n,Hangup()
"""


async def test_the_dialplan_chooses_the_policy(tmp_path, verifier, corpus):
    population, endings = Pair.of(corpus), {}
    config = read_config(install(tmp_path, [AMI], population, verifier, server=SERVER))
    with open_store(config) as store:
        store.policies.apply(Policy("pilot", OperatingPoint(), shadow=True))
        backend = Backend(verifier, store, config.call, PromptSet.load(config.prompts.folder))
        async with (
            asyncio.timeout(120),
            real_pbx(tmp_path, CHOOSING) as pbx,
            running_server(backend, config.server, config.ami[0], pbx.observe),
        ):
            pbx.on_event = lambda fields: (
                "Ending" in fields and endings.update({fields["CallerIDNum"]: fields["Ending"]})
            )
            await asyncio.gather(
                *(pbx.dial(population.ring(population.speakers[0]), each, each) for each in ("801", "802", "803"))
            )
            await until(lambda: len(endings) == 3)
    assert endings == {"801": "shadow voice-matched", "802": "error unknown-policy", "803": "verified voice-matched"}
