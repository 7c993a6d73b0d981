"""Carries events from a line to its session, and the session's actions back."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from ivr.actions import Action, Decided, Finish, Heard, RunJob, SpeechEnded
from ivr.events import Event, Tick
from ivr.results import Outcome
from ivr.session import Session
from ivr.telephony.job_pool import JobEnd, StartJob
from verifier.answer import Check
from verifier.audio import Seconds


class Player(Protocol):
    def apply(self, action: Action) -> None: ...


class AnyLine(Protocol):
    """A PBX's or a softphone's."""

    listener: Callable[[Event, Seconds], None] | None
    is_open: bool

    @property
    def playout(self) -> Player: ...


class Driver:
    def __init__(self, line: AnyLine, session: Session, start_job: StartJob, observe: Callable[[Action], None]) -> None:
        self.verdict_delay: Seconds | None = None  # from the detected end of the last digit
        self._line = line
        self._session = session
        self._start_job = start_job
        self._observe = observe
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[Outcome] = self._loop.create_future()
        self._job: JobEnd | None = None
        self._now = self._speech_ended_at = self._loop.time()
        self._last_turn_matched = False

    async def run(self) -> Outcome:
        """Raises whatever the session raises, so that a fault ends this call alone."""
        self._line.listener = self._handle
        try:
            self._act(self._session.start(self._now))
            while not (await asyncio.wait([self._outcome], timeout=1))[0]:
                if not self._line.is_open:  # the beat has left it, but a stuck job must still time out
                    self._handle(Tick(), self._loop.time())
            return self._outcome.result()
        finally:
            self._line.listener = None
            if self._job:
                self._job.cancel()  # if it is still queued, as behind a database that does not answer

    def _handle(self, event: Event, now: Seconds) -> None:
        if self._outcome.done():
            return
        if now > self._now:
            self._now = now
        try:
            if actions := self._session.handle(event, self._now):
                self._act(actions)
        except Exception as error:
            self._outcome.set_exception(error)

    def _job_ended(self, job: JobEnd) -> None:
        if not job.cancelled():
            self._handle(job.result(), self._loop.time())

    def _act(self, actions: list[Action]) -> None:
        for action in actions:
            self._line.playout.apply(action)
            self._observe(action)
            if isinstance(action, RunJob):
                self._job = self._start_job(action.job)
                self._job.add_done_callback(self._job_ended)
            elif isinstance(action, SpeechEnded):
                self._speech_ended_at = self._now
            elif isinstance(action, Heard):
                self._last_turn_matched = action.check is Check.MATCH
            elif isinstance(action, Decided):
                if self._last_turn_matched and self._line.is_open and action.outcome.score is not None:
                    self.verdict_delay = self._loop.time() - self._speech_ended_at
            elif isinstance(action, Finish):
                self._outcome.set_result(action.outcome)
