"""The programs that stand around a server, in a network of the test's own."""

import asyncio
import shutil
import subprocess
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import pytest

from sim.rig.asterisk import loopback_only
from tests.serving import until
from verifier.errors import InputError

DEPLOY = Path(__file__).parents[1] / "deploy"


@contextmanager
def own_network(*needs):
    """Nothing leaves it. 192.0.2.0/24 stands for a network beyond loopback. `needs` raise InputError."""
    with ExitStack() as stack:
        try:
            for find in needs:
                find()
            stack.enter_context(loopback_only("192.0.2.1"))
        except InputError as error:
            pytest.skip(str(error))
        yield


@asynccontextmanager
async def running(program, *arguments):
    found = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if not found:
        pytest.skip(f"needs {program}")
    process = subprocess.Popen([found, *arguments])
    try:
        yield process
    finally:
        process.kill()
        process.wait()


async def listening(host, port):
    async def answers():
        with suppress(ConnectionError):
            (await asyncio.open_connection(host, port))[1].close()
            return True

    await until(answers)
