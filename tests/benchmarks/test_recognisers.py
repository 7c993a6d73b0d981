import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.__main__ import main
from benchmarks.recognisers import edit_distance


@cache
def by_recursion(a, b):
    if not (a and b):
        return len(a + b)
    return min(by_recursion(a[1:], b[1:]) + (a[0] != b[0]), by_recursion(a[1:], b) + 1, by_recursion(a, b[1:]) + 1)


@given(st.text("012", max_size=7), st.text("012", max_size=7))
def test_edit_distance(said, heard):
    assert edit_distance(said, heard) == by_recursion(said, heard)


def test_the_built_in_recogniser_errs_less_than_pocketsphinx(corpus, capsys):
    pytest.importorskip("pocketsphinx")
    options = ["--peers", "pocketsphinx", "--attempts", "12", "--json"]
    assert main(["recognisers", str(corpus / "dev" / "trials.csv"), *options]) == 0
    ours, theirs = (conditions["all"] for conditions in json.loads(capsys.readouterr().out).values())
    assert ours["attempts"] == theirs["attempts"] == 12
    assert ours["digit_errors"] < 0.1 < theirs["digit_errors"] < 0.8
