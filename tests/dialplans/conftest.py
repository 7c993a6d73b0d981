import pytest

from sim.rig.asterisk import find_asterisk
from sim.rig.sip_phone import find_baresip
from tests.neighbours import own_network


@pytest.fixture(autouse=True)
def network():
    with own_network(find_asterisk, find_baresip):
        yield
