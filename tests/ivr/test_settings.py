import math

import pytest

from ivr.settings import CallSettings
from verifier.errors import InputError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("retries", 6),
        ("retries", True),
        ("group_size", 0),
        ("group_size", 2.0),
        ("enrol_takes", "5"),
        ("answer_timeout", math.nan),
        ("adapt", "no"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=f"{name} must be"):
        CallSettings(**{name: value})


def test_seconds_may_be_whole_numbers():
    assert CallSettings(answer_timeout=3).answer_timeout == 3
