import asyncio
import threading
from types import SimpleNamespace

from ivr.jobs.pool import JobPool
from ivr.session.events import JobDone
from ivr.session.jobs import Conclude, Hear


def hear(digit, attempt=None):
    return Hear("call", 0, digit, b"", False, (), (), "42", attempt)


class Runner:
    """Stays in the first job until it is released."""

    def __init__(self, is_sqlite=True):
        self.store = SimpleNamespace(database=SimpleNamespace(is_sqlite=is_sqlite))
        self.ran, self.busy, self.released = [], threading.Event(), threading.Event()

    def run(self, job, asked_at):
        self.ran.append(job)
        if len(self.ran) == 1:
            self.busy.set()
            self.released.wait(60)
        return JobDone(job)


async def test_the_steps_of_a_verdict_overtake_other_calls_first_digits():
    pool = JobPool(runner := Runner())
    running, first, abandoned, second = (hear(digit) for digit in "1234")
    last, other_last, conclude = hear("5", "attempt"), hear("6", "attempt"), Conclude("call", None, None)
    ends = [pool.start(running)]
    await asyncio.to_thread(runner.busy.wait, 60)
    ends += map(pool.start, [first, last, second, other_last])
    pool.start(abandoned).cancel()
    await pool.start(conclude)
    runner.released.set()
    assert [end.result for end in await asyncio.gather(*ends)] == [running, first, last, second, other_last]
    await pool.start(first)
    assert runner.ran == [running, conclude, last, other_last, first, second, first]


async def test_a_wait_for_a_database_server_holds_up_no_other_calls_digits():
    pool = JobPool(runner := Runner(is_sqlite=False))
    screening = pool.start(hear("6", "attempt"))
    await asyncio.to_thread(runner.busy.wait, 60)
    try:
        await asyncio.wait_for(pool.start(hear("1")), 10)
        assert not screening.done()
    finally:
        runner.released.set()
    await screening
