import asyncio
import threading
from types import SimpleNamespace

from ivr.attempt import Score, Screen, Succeed
from ivr.events import JobDone
from ivr.jobs import Hear
from ivr.telephony.job_pool import JobPool


class Runner:
    """Stays in the first job until it is released."""

    def __init__(self, is_sqlite=True):
        self.store = SimpleNamespace(database=SimpleNamespace(is_sqlite=is_sqlite))
        self.ran, self.busy, self.released = [], threading.Event(), threading.Event()

    def run(self, job):
        self.ran.append(job)
        if len(self.ran) == 1:
            self.busy.set()
            self.released.wait(60)
        return JobDone(job)


async def test_the_steps_of_a_verdict_overtake_other_calls_first_digits():
    pool = JobPool(runner := Runner())
    running, first, abandoned, second = (Hear(digit, b"", ()) for digit in "1234")
    last, score, succeed = Hear("5", b"", (), may_decide=True), Score(None, (), None), Succeed(None)
    ends = [pool.start(running)]
    await asyncio.to_thread(runner.busy.wait, 60)
    ends += map(pool.start, [first, last, second, score])
    pool.start(abandoned).cancel()
    await pool.start(succeed)
    runner.released.set()
    assert [end.result for end in await asyncio.gather(*ends)] == [running, first, last, second, score]
    await pool.start(first)
    assert runner.ran == [running, succeed, last, score, first, second, first]


async def test_a_wait_for_a_database_server_holds_up_no_other_calls_digits():
    pool = JobPool(runner := Runner(is_sqlite=False))
    screening = pool.start(Screen("42", ()))
    await asyncio.to_thread(runner.busy.wait, 60)
    try:
        await asyncio.wait_for(pool.start(Hear("1", b"", ())), 10)
        assert not screening.done()
    finally:
        runner.released.set()
    await screening
