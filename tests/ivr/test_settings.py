import math
import traceback

import numpy as np
import pytest

from ivr.settings import AmiSettings, CallSettings
from verifier.decision import OperatingPoint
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


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"false_accept_rate": 0.2}, "false_accept_rate must be from 0.00001 to 0.1, not 0.2"),
        ({"false_accept_rate": math.nan}, "false_accept_rate must be from"),
        ({"false_accept_rate": "0.01"}, "false_accept_rate must be a number"),
        ({"min_digits": 6.5}, "min_digits must be a whole number"),
        ({"min_digits": 13}, "need 4 <= min_digits <= max_digits <= 24, not 13 and 12"),
    ],
)
def test_an_operating_point_built_in_python_is_checked(values, message):
    with pytest.raises(InputError, match=message):
        OperatingPoint(**values)


def test_numpys_numbers_will_do():
    assert OperatingPoint(np.float32(0.0625), np.int64(8)) == OperatingPoint(0.0625, 8)


def test_a_mistyped_password_is_not_repeated():
    password = 31337
    with pytest.raises(InputError) as raised:
        AmiSettings(secret=password)
    assert str(password) not in "".join(traceback.format_exception(raised.value))
