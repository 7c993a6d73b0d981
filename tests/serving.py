"""For tests of the server: an installation, callers who are quick, and a socket worked by hand."""

import asyncio
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import soundfile

from ivr.admin.setup import open_store, set_up
from ivr.audio import SILENCE
from ivr.audio.prompts import BUNDLED, TEXTS, PromptSet
from ivr.config import read_config
from ivr.results import CallRequest
from ivr.session.actions import Question
from ivr.session.enrolment import AGREE_KEY
from ivr.settings import AmiSettings, ServerSettings
from ivr.telephony.audiosocket import FrameParser, Kind, encode
from sim.backend import Backend
from sim.callers.caller import new_call_id
from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import Repertoire
from sim.rig.served import write_config
from sim.transports.live import DialplanResult
from tests.whole_calls import speakers_in

AMI = AmiSettings(secret="for-a-test")
SERVER = {"port": ServerSettings.port}
HANG_UP = (Kind.HANG_UP, b"")
UNVERIFIED = DialplanResult("error", "no-result", "")
# These callers say the words that they enrolled with, so that no verdict hangs on the model or on the digits drawn.
QUICK_CALLS = {"group_size": 3, "enrol_takes": 2, "adapt": False, "refuse_replays": False}


def brief_prompts(folder):
    """The shipped digits, and the first half second of everything else."""
    folder.mkdir(exist_ok=True)
    shutil.copy(BUNDLED / TEXTS, folder)
    for path in BUNDLED.glob("*.wav"):
        samples, rate = soundfile.read(path, dtype="int16")
        soundfile.write(folder / path.name, samples if path.stem.isdigit() else samples[: rate // 2], rate)
    return PromptSet.load(folder)


class Pair(Population):
    """A real man and a real woman, whom any working model tells apart."""

    @classmethod
    def of(cls, corpus):
        speakers = speakers_in(corpus / "dev" / "words.csv")
        return cls([speakers[0], speakers[-1]], LINES["clean"])

    def ring(self, speaker, holder=None, request=None, **keys):
        rng = np.random.default_rng(0)
        caller = self.caller(speaker, holder or speaker, Repertoire(speaker.enrol, rng), rng)
        caller.request, caller.reaction = request or caller.request, (0.1, 0.2)
        caller.keys = {Question.CONSENT: AGREE_KEY, **{Question(name): pressed for name, pressed in keys.items()}}
        return caller


def install(folder, amis, population=None, verifier=None, /, **tables):
    """Returns the configuration's path."""
    path = write_config(folder / "dopline.toml", amis, call=QUICK_CALLS, prompts={"folder": "prompts"}, **tables)
    prompts = brief_prompts(folder / "prompts")
    set_up(path)
    if population:
        with open_store(config := read_config(path)) as store:
            population.enrol(Backend(verifier, store, config.call, prompts))
    return path


@dataclass
class Impatient:
    """Presses a key a second after first hearing anything."""

    key: str = "0"
    request: CallRequest = field(default_factory=lambda: CallRequest(new_call_id(), account="O'Neil 007 é"))
    prompted: asyncio.Event = field(default_factory=asyncio.Event)
    hung_up: bool = False
    frames: int = 0

    @property
    def put_through(self):
        return DialplanResult("operator", "caller-asked", self.request.account)

    def observe(self, action):
        pass

    def exchange(self, received):
        if any(received):
            self.prompted.set()
        self.frames += self.prompted.is_set()
        return SILENCE, self.key if self.frames % 50 == 49 else ""


class RawLine:
    """A PBX's socket, worked by hand."""

    @classmethod
    async def open(cls, pbx, announce=True, call_id=None, identify=True):
        line = cls()
        line.request = CallRequest(call_id or new_call_id(), account="1")
        if announce:
            pbx.ami.announce(line.request, line.request.call_id)
        line.reader, line.writer = await asyncio.open_connection("127.0.0.1", pbx.port)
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
        with suppress(ConnectionError):
            await self.read_until(lambda: HANG_UP in self.frames)
        self.writer.close()

    async def ask_for_a_person(self, pbx):
        await self.until_prompted()
        self.writer.write(encode(Kind.KEY, b"0"))
        await self.until_ended()
        return pbx.ami.variables[self.request.call_id].get(f"DOPLINE_RESULT_{self.request.call_id}")

    @property
    def prompted(self):
        return any(any(payload) for _, payload in self.frames)


async def until(condition):
    """`condition` may be a coroutine function."""
    async with asyncio.timeout(90):
        while not (await met if asyncio.iscoroutine(met := condition()) else met):
            await asyncio.sleep(0.05)


async def until_ready(server, obstacle=None):
    async def is_so():
        status, text = await server.get("/ready")
        return status == 503 and obstacle in text if obstacle else status == 200

    await until(is_so)
