"""The restart loop, as a worker's job process meets it."""

import asyncio
import errno
from functools import partial

import pytest

from ivr.audio.prompts import PromptSet
from ivr.config import read_config
from ivr.service import ipc
from ivr.service.ipc import spawn
from ivr.service.job_client import FAILED, JOB_PROCESS, JobClient, Orders
from ivr.session.events import JobDone
from ivr.session.jobs import Admit
from tests.serving import AMI, install, until
from verifier.errors import InputError


@pytest.fixture
def launch(tmp_path):
    return partial(spawn, JOB_PROCESS, Orders(read_config(install(tmp_path, [AMI])), "text", PromptSet.load()))


async def test_jobs_wait_while_no_process_can_be_launched_and_then_run_again(launch, monkeypatch, caplog):
    def no_memory(*arguments, **options):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(ipc, "RESTART_INTERVAL", 0.05)
    async with asyncio.timeout(120), JobClient(launch) as jobs:
        with monkeypatch.context() as shortage:
            shortage.setattr(asyncio, "create_subprocess_exec", no_memory)
            jobs.supervisor.kill_child()
            assert await jobs.start(Admit("call", "1")) is FAILED
            await until(lambda: caplog.text.count("Cannot allocate memory") > 1)
            waiting = jobs.start(Admit("call", "1"))
        assert await waiting == JobDone(0)
        assert jobs.supervisor.is_ready


async def test_a_first_process_that_cannot_start_gives_its_cause(launch, tmp_path):
    (tmp_path / "dopline.db").unlink()
    with pytest.raises(InputError, match="the database is missing"):
        await JobClient(launch).__aenter__()
