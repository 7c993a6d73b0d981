from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.memory_cap import run_capped
from verifier.errors import InputError
from verifier.formats.tables import read_table, write_table
from verifier.types import parse_digits

COLUMNS = ["account", "path", "digits"]
PLAIN = "account,path,digits,start\n007,calls/a.wav,0 4 7,1.25\n7,é.wav,9,\n"
SAVED_AS = {
    "plain": PLAIN,
    "Excel's CSV UTF-8": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace("1.25", "1,250"),
    "a quoted decimal comma": PLAIN.replace("1.25", '"1,25"'),
    "tabs": PLAIN.replace(",", "\t"),
    "a title and empty rows": '"My" calls,,,\n,,,\n' + PLAIN + ",,,\n\n",
    "capitals and spaces": PLAIN.replace("account,path", "Account , PATH").replace("0 4 7", " 0-4-7 "),
    "Windows paths": PLAIN.replace("/", "\\"),
    "short and long rows": PLAIN.replace("9,", "9").replace("1.25", "1.25,,"),
}


def table(folder, text, encoding="utf-8"):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return folder / "t.csv"


def contents(path):
    rows = read_table(path, COLUMNS)
    return [(r.account(), r.digits(), r.recording().path.relative_to(path.parent), r.number("start")) for r in rows]


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_they_are_saved(tmp_path, form):
    expected = [("007", "047", Path("calls/a.wav"), 1.25), ("7", "9", Path("é.wav"), None)]
    assert contents(table(tmp_path, SAVED_AS[form])) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (PLAIN.partition("\n")[0], "no rows"),
        (PLAIN.replace("digits", "digit"), "missing: digits"),
        (PLAIN.replace("start", "Path"), "two columns are named 'path'"),
        (PLAIN.replace("1.25", '"1,250"'), "line 2: start '1,250' is not a number"),
        (PLAIN.replace("1.25", "1,25"), "line 2: 5 values under 4"),
        (PLAIN.replace("1.25", "nan"), "line 2: start 'nan' is not a number"),
        (PLAIN.replace("1.25", "-1"), "line 2: need 0 <= start"),
        (PLAIN.replace("1.25", "−1"), "line 2: need 0 <= start"),
        (PLAIN.replace("start", "channel"), "line 2: channel must be"),
        (PLAIN.replace("0 4 7", "4.7E+11"), "line 2: '4.7E\\+11' is not a list of digits"),
        (PLAIN.replace("start", "note").replace("1.25", '"unclosed'), "line 2: .* quotes"),
        (PLAIN.replace("007", "4.00012E+15"), "line 2: account .* spreadsheet has rounded"),
        (PLAIN.replace("007", '"4,00012E+15"'), "line 2: account .* spreadsheet has rounded"),
        (PLAIN.replace("007", "4E+15"), "line 2: account .* spreadsheet has rounded"),
        ("title\n\n" + PLAIN.replace("é.wav", ""), "line 5: path is empty"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        contents(table(tmp_path, text))


def test_an_account_may_hold_an_e_and_its_accents_are_composed(tmp_path):
    rows = read_table(table(tmp_path, "account\n4E15\nJose\u0301\n"), ["account"])
    assert [row.account() for row in rows] == ["4E15", "Jos\u00e9"]


@pytest.mark.parametrize(("columns", "message"), [(12_000, "limit of 1000 columns"), (990, "digits")])
def test_a_wide_table_is_refused_in_little_memory(tmp_path, columns, message):
    path = table(tmp_path, ",".join([*COLUMNS, *map(str, range(columns))]) + "\n" + "1\n" * 50_000)
    result = run_capped(["score", path, path, "-o", tmp_path / "scores.csv"], 600)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    with pytest.raises(InputError, match="save it as 'CSV UTF-8'"):
        contents(table(tmp_path, PLAIN, encoding))


def test_a_zero_that_a_spreadsheet_dropped_is_pointed_out(tmp_path):
    dropped, spaced = read_table(table(tmp_path, "account,path,digits\n1,a,47\n1,a,4 7\n"), COLUMNS)
    assert "leading 0" in str(dropped.lost_zeros("047"))
    assert dropped.lost_zeros("47") is None and spaced.lost_zeros("047") is None


@given(st.text("0123456789", min_size=1), st.sampled_from(["", " ", "-", " - ", "\u00a0"]))
def test_digits_are_the_same_however_they_are_parted(digits, between):
    assert parse_digits(between.join(digits)) == digits


@given(st.lists(st.text("a0é,;\"' =+-@\t\n").map(str.strip), min_size=1, max_size=5))
def test_written_text_comes_back_and_is_never_a_formula(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, ["n", "text"], enumerate(cells))
    for row, cell in zip(read_table(path, ["text"]), cells, strict=True):
        assert row.get("text") in (cell, f"'{cell}")
        assert not row.get("text").startswith(("=", "@", "+a", "-a"))


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = table(tmp_path, PLAIN)
    with pytest.raises(ZeroDivisionError):
        write_table(path, ["n"], ([1 / n] for n in (1, 0)))
    assert [each.read_text("utf-8") for each in tmp_path.iterdir()] == [PLAIN]
