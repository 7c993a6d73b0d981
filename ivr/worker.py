"""A process that does nothing but answer calls. `Fleet` starts it, and hears from it over a socket."""

import asyncio
import gc
import os
import pickle
import resource
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from ivr.config import Config
from ivr.jobs import JobRunner
from ivr.logs import logging_as
from ivr.results import CallRequest
from ivr.setup import open_store
from ivr.tally import Tally
from ivr.telephony.pbx import Health
from ivr.telephony.server import Server
from prompts.catalogue import PromptSet
from verifier.audio import Seconds
from verifier.engine import Verifier
from verifier.errors import InputError

REPORT_INTERVAL: Seconds = 0.25
# After each socket call the loop waits this long for a busy job to give up the interpreter. Python's default is 5 ms.
_SWITCH_INTERVAL: Seconds = 0.0002
_SPARE_FILES = 1024


@dataclass(frozen=True)
class Orders:
    config: Config
    log_format: str


@dataclass(frozen=True)
class Report:
    pbxs: dict[str, Health]  # by address
    live: list[CallRequest]
    tally: Tally  # since the last report


def send(link: asyncio.StreamWriter, message: object) -> None:
    data = pickle.dumps(message)
    link.write(len(data).to_bytes(4) + data)


async def receive(link: asyncio.StreamReader) -> object:
    """None once the other side has gone. The socket has no address, so only parent and child can write to it."""
    try:
        return pickle.loads(await link.readexactly(int.from_bytes(await link.readexactly(4))))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


async def work(link: socket.socket, listener: socket.socket) -> None:
    """On SIGTERM it lets its calls finish. If the link closes, it hands them back at once."""
    reader, writer = await asyncio.open_connection(sock=link)
    orders = await receive(reader)
    if not isinstance(orders, Orders):
        return
    config = orders.config
    _allow_files(config.server.max_calls + _SPARE_FILES)
    try:
        with logging_as(orders.log_format), open_store(config, actor="server") as store:
            runner = JobRunner(Verifier.load(config.verifier.model, config.verifier.system), store)
            prompts = PromptSet.load(config.prompts.folder)
            threadpool_limits(1)
            sys.setswitchinterval(_SWITCH_INTERVAL)
            gc.freeze()  # a full collection of the libraries' objects would take longer than a frame
            async with Server(config.server, config.ami, runner, config.call, prompts, listener=listener) as server:
                await _report_until_stopped(server, reader, writer)
    except (InputError, OSError) as error:
        send(writer, str(error))
    writer.close()
    with suppress(ConnectionError):
        await writer.wait_closed()


async def _report_until_stopped(server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    async def drain() -> None:
        await stop.wait()
        await server.drain()

    endings = [asyncio.create_task(drain()), asyncio.create_task(receive(reader))]
    while not any(ending.done() for ending in endings):
        if not writer.transport.get_write_buffer_size():
            healths = {address: pbx.health for address, pbx in server.pbxs.items()}
            send(writer, Report(healths, list(server.live.values()), server.tally.take()))
        await asyncio.wait(endings, timeout=REPORT_INTERVAL, return_when=asyncio.FIRST_COMPLETED)


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def main() -> None:
    asyncio.run(work(*(socket.socket(fileno=int(number)) for number in sys.argv[1:])))
    os._exit(0)  # without waiting for a job that is stuck on the database
