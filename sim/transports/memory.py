"""Calls with no sockets, on a simulated clock: the real session, as fast as the CPU allows."""

from collections.abc import Iterable
from itertools import islice

from ivr.jobs.runner import JobRunner
from ivr.session import Session
from ivr.session.actions import Action, Playout, RunJob
from ivr.session.events import Audio, HungUp, KeyPress, Tick
from sim.backend import Backend, Traffic
from sim.callers.caller import Caller

_TICK = Tick()


class MemoryCall:
    def __init__(self, backend: Backend, caller: Caller) -> None:
        self.caller = caller
        self._session = Session(caller.request, backend.settings, backend.prompts, caller.digit_source)
        self._runner = JobRunner(backend.verifier, backend.store, backend.settings, backend.prompts)
        self._playout = Playout()
        self._act(self._session.start(0))

    def step(self) -> None:
        """20 ms of the call."""
        pcm, key = self.caller.exchange(next(self._playout.frames))
        now = self.caller.elapsed
        if self.caller.hung_up:
            self._act(self._session.handle(HungUp(), now))
            return
        self._act(self._session.handle(Audio(pcm), now))
        if key:
            self._act(self._session.handle(KeyPress(key), now))
        self._act(self._session.handle(_TICK, now))

    def _act(self, actions: list[Action]) -> None:
        for action in actions:
            self._playout.apply(action)
            self.caller.observe(action)
        for action in actions:
            if isinstance(action, RunJob):
                self._act(self._session.handle(self._runner.run(action.job), self.caller.elapsed))


def run_calls(backend: Backend, callers: Iterable[Caller], concurrent: int = 1) -> Traffic:
    waiting = iter(callers)
    calls: list[MemoryCall] = []
    frames = peak = 0
    while calls := calls + [MemoryCall(backend, caller) for caller in islice(waiting, concurrent - len(calls))]:
        peak = max(peak, len(calls))
        while all(call.caller.outcome is None for call in calls):
            frames += len(calls)
            for call in calls:
                call.step()
        calls = [call for call in calls if call.caller.outcome is None]
    return Traffic(frames, late_frames=0, peak_concurrent=peak, dropped=0)
