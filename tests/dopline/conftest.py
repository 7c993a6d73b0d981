import socket

import pytest


@pytest.fixture
def closed_port():
    """A port that this test holds and that answers nobody, so that `serve` and `doctor` never reach a real PBX."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
