from contextlib import ExitStack

import pytest

from ivr.setup import set_up
from sim.asterisk_process import find_asterisk
from sim.namespace import loopback_only
from sim.sip_phone import find_baresip
from verifier.errors import InputError


@pytest.fixture
def installation(tmp_path):
    """The folder that `dopline init` writes, with the test inside a network that has only loopback."""
    with ExitStack() as stack:
        try:
            find_asterisk()
            find_baresip()
            stack.enter_context(loopback_only())
        except InputError as error:
            pytest.skip(str(error))
        set_up(tmp_path / "dopline.toml")
        yield tmp_path
