"""Carries events from a line to its session, and the session's actions back."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor

from ivr.actions import Action, Finish, RunJob
from ivr.events import Event
from ivr.jobs import JobRunner
from ivr.results import Outcome
from ivr.session import Session
from ivr.telephony.line import Line


class Driver:
    def __init__(
        self, line: Line, session: Session, runner: JobRunner, workers: Executor, observe: Callable[[Action], None]
    ) -> None:
        self._line = line
        self._session = session
        self._runner = runner
        self._workers = workers
        self._observe = observe
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[Outcome] = self._loop.create_future()

    async def run(self) -> Outcome:
        """Raises whatever the session raises, so that a fault ends this call alone."""
        self._line.listener = self._handle
        try:
            self._act(self._session.start(self._loop.time()))
            return await self._outcome
        finally:
            self._line.listener = None

    def _handle(self, event: Event) -> None:
        if self._outcome.done():
            return
        try:
            if actions := self._session.handle(event, self._loop.time()):
                self._act(actions)
        except Exception as error:
            self._outcome.set_exception(error)

    def _act(self, actions: list[Action]) -> None:
        for action in actions:
            self._line.playout.apply(action)
            self._observe(action)
            if isinstance(action, RunJob):
                job = self._loop.run_in_executor(self._workers, self._runner.run, action.job)
                job.add_done_callback(lambda done: self._handle(done.result()))
            elif isinstance(action, Finish):
                self._outcome.set_result(action.outcome)
