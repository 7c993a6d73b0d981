import pytest

from ivr.settings import CallSettings
from sim.callers.cast import scratch_stage
from sim.stage import Stage
from tests.serving import QUICK_CALLS, Pair, brief_prompts


@pytest.fixture
def pair(corpus):
    return Pair.of(corpus)


@pytest.fixture
def prompts(tmp_path):
    return brief_prompts(tmp_path / "prompts")


@pytest.fixture
def stage(verifier, prompts):
    with scratch_stage(verifier, CallSettings(**QUICK_CALLS), lockouts=False) as stage:
        yield Stage(verifier, stage.store, stage.settings, prompts)
