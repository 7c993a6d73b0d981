import pytest

from ivr.settings import CallSettings
from sim.backend import Backend, scratch_backend
from tests.serving import QUICK_CALLS, Pair, brief_prompts


@pytest.fixture
def pair(corpus):
    return Pair.of(corpus)


@pytest.fixture
def prompts(tmp_path):
    return brief_prompts(tmp_path / "prompts")


@pytest.fixture
def backend(verifier, prompts):
    with scratch_backend(verifier, CallSettings(**QUICK_CALLS), lockouts=False) as backend:
        yield Backend(verifier, backend.store, backend.settings, prompts)
