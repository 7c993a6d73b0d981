"""Numba compiles a function, or loads it, on its first call with each set of types. No caller may wait for that."""

import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

from ivr.jobs.runner import JobRunner
from ivr.settings import CallSettings
from sim.backend import scratch_backend
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import enrolled, speakers_in
from verifier.engine import Verifier
from verifier.systems.base import SYSTEMS


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith(("verifier.", "ivr."))]
    functions = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    return {f"{function.__name__}{types}" for function in functions for types in function.signatures}


def compiled_in_calls(system):
    verifier = Verifier.load(system=system)
    with scratch_backend(verifier, CallSettings()) as backend:
        JobRunner(verifier, backend.store, backend.settings, backend.prompts)
    ready = compiled()
    assert ready
    with enrolled(verifier, speakers_in(SYNTHETIC_WORDS), adapt=True, refuse_replays=True) as harness:
        john, cori = harness.speakers
        store = harness.backend.store
        results = [
            harness.ring(harness.caller(john)),
            harness.ring(harness.caller(john), group_size=3),  # a replay
            harness.ring(harness.enroller(john, harness.population.account(john))),
            harness.ring(fraud := harness.caller(cori, john)),
        ]
        assert store.watchlist.mark(fraud.request.call_id, "fraud")
        results.append(harness.ring(harness.caller(cori, line="mobile", seed=1)))
        results.append(harness.ring(harness.enroller(cori, "new")))
        assert "error" not in results
        verifier.enrol(john.enrol[::3], adaptations=john.test[:6])  # in case no call was sure enough to adapt to
    return compiled() - ready


@pytest.mark.parametrize("system", SYSTEMS)
def test_nothing_is_left_to_compile_once_jobs_can_run(system):
    """In a new process, since other tests have compiled things in this one."""
    script = (
        f"from tests.ivr.jobs.test_warm_up import compiled_in_calls as new; print(*new({system!r}), sep='\\n', end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[3]) == ""
