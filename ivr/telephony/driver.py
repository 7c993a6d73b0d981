"""Carries events from a connection to its session, and the session's actions back."""

import asyncio
import math
from collections.abc import Callable
from typing import Any, Protocol

from ivr.results import Outcome
from ivr.session import Session
from ivr.session.actions import Action, Decided, Finish, Heard, RunJob, SpeechEnded
from ivr.session.events import Event, JobDone, JobFailed, Listener, Tick
from ivr.session.jobs import Job, WindUp
from verifier.audio import Seconds
from verifier.types import Check

_TICK_AFTER_HANG_UP: Seconds = 1
_RECORD_TRIES = 1800  # a second apart
JobEnd = asyncio.Future[JobDone | JobFailed]
StartJob = Callable[[Job[Any]], JobEnd]


class VerdictTimer:
    def __init__(self) -> None:
        self.delay: Seconds | None = None  # stays None unless a digit decided the call
        self._speech_ended_at: Seconds = 0
        self._last_turn_matched = False

    def observe(self, action: Action, now: Seconds) -> None:
        """Takes a call's actions for as long as its caller is there."""
        if isinstance(action, SpeechEnded):
            self._speech_ended_at = now
        elif isinstance(action, Heard):
            self._last_turn_matched = action.check is Check.MATCH
        elif isinstance(action, Decided) and self._last_turn_matched and action.outcome.score is not None:
            self.delay = now - self._speech_ended_at


class Player(Protocol):
    def apply(self, action: Action) -> None: ...


class CallLeg(Protocol):
    """A caller's connection to Dopline: an AudioSocket from a PBX, or a softphone's WebSocket."""

    listener: Listener | None
    is_open: bool

    @property
    def playout(self) -> Player: ...

    def tell(self, event: Event) -> None:
        """Passes an event to the listener, after whatever the caller has sent so far."""


class Driver:
    def __init__(self, leg: CallLeg, session: Session, start_job: StartJob, observe: Callable[[Action], None]) -> None:
        self.verdict = VerdictTimer()
        self._leg = leg
        self._session = session
        self._start_job = start_job
        self._observe = observe
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[Outcome] = self._loop.create_future()
        self._job: JobEnd | None = None
        self._ticker: asyncio.TimerHandle | None = None
        self._now = self._loop.time()

    async def run(self) -> Outcome:
        """Raises whatever the session raises, so that a fault ends this call alone."""
        self._leg.listener = self._handle
        try:
            self._act(self._session.start(self._now))
            return await self._outcome
        finally:
            self._leg.listener = None
            if self._ticker:
                self._ticker.cancel()
            self._cancel_job()

    def _handle(self, event: Event, now: Seconds) -> Seconds:
        if self._outcome.done():
            return math.inf
        if now > self._now:
            self._now = now
        try:
            if actions := self._session.handle(event, self._now):
                self._act(actions)
        except Exception as error:
            self._outcome.set_exception(error)
        if not self._leg.is_open and self._ticker is None:
            self._tick_later()
        return self._session.due

    def _tick_later(self) -> None:
        """A leg that has closed tells the time no more, but a stuck job must still time out."""
        self._ticker = self._loop.call_later(_TICK_AFTER_HANG_UP, self._tick)

    def _tick(self) -> None:
        self._ticker = None
        self._leg.tell(Tick())

    def _job_ended(self, job: JobEnd) -> None:
        if job is self._job and not job.cancelled():
            self._leg.tell(job.result())

    def _cancel_job(self) -> None:
        """It may still be queued, as behind a database that does not answer."""
        if self._job:
            self._job.cancel()
            self._job = None

    def _act(self, actions: list[Action]) -> None:
        for action in actions:
            self._leg.playout.apply(action)
            self._observe(action)
            if self._leg.is_open:
                self.verdict.observe(action, self._now)
            if isinstance(action, RunJob):
                self._cancel_job()
                if isinstance(action.job, WindUp):
                    _wind_up(self._start_job, action.job, _RECORD_TRIES)
                else:
                    self._job = self._start_job(action.job)
                    self._job.add_done_callback(self._job_ended)
            elif isinstance(action, Finish):
                self._outcome.set_result(action.outcome)


def _wind_up(start_job: StartJob, job: WindUp, tries: int) -> None:
    """A record that a fault has kept from the store is tried again, long after its call has ended."""

    def check(end: JobEnd) -> None:
        if job.unrecorded and tries > 1 and not end.cancelled() and isinstance(end.result(), JobFailed):
            asyncio.get_running_loop().call_later(1, _wind_up, start_job, job, tries - 1)

    start_job(job).add_done_callback(check)
