import pytest

from dopline.bulk import read_enrolment_table, stated_consent
from verifier.errors import InputError
from verifier.formats.tables import write_table


def rows(folder, headings, *values):
    write_table(folder / "t.csv", headings, values)
    return read_enrolment_table(folder / "t.csv", ["account"], [])


@pytest.mark.parametrize("wording", ["", "I agree that my voice is kept."])
@pytest.mark.parametrize(
    "cell",
    [
        "no",
        "0",
        "Did not consent",
        "I don\u2019t agree to this",
        "No consent given",
        "Consent withdrawn on 2025-01-02",
        "Agreed, then opted out",
        "Customer declined by phone",
        "Awaiting the signed form",
        "Nicht zugestimmt",
        "Unable to consent",
        "Unwilling to consent",
        "Didnt consent",
        "Consent rescinded",
        "Consent: FALSE",
        "Consent unknown",
        "I consent: No, thanks",
        "I agree to be recorded? No.",
    ],
)
def test_a_no_is_never_taken_for_a_wording(tmp_path, cell, wording):
    with pytest.raises(InputError, match="line 3: consent"):
        stated_consent(rows(tmp_path, ["account", "consent"], ["1", ""], ["1", cell]), wording)


@pytest.mark.parametrize(
    "cell",
    [
        "I agree that my voice is kept, and not shared, until I withdraw this.",
        "We keep your voice to know you. If you do not agree, press 2.",
        "Signed form no. 12",
    ],
)
def test_a_wording_may_say_what_is_not_done(tmp_path, cell):
    assert stated_consent(rows(tmp_path, ["account", "consent"], ["1", cell]), "").wording == cell


def test_a_no_counts_on_a_row_that_is_kept_for_tests(tmp_path):
    table = rows(tmp_path, ["account", "use", "consent_given"], ["1", "enrol", "yes"], ["1", "test", "no"])
    with pytest.raises(InputError, match="line 3: consent_given"):
        stated_consent(table, "I agree that my voice is kept.")


def test_an_account_has_one_speaker(tmp_path):
    with pytest.raises(InputError, match="line 3: speaker differs"):
        stated_consent(rows(tmp_path, ["account", "speaker"], ["1", "a"], ["1", "b"]), "")


def test_long_numbers_that_all_end_in_zero_were_rounded(tmp_path):
    zeroed = [["4000123412341230"], ["4000123412345670"], ["4000123412349990"]]
    for accounts in (zeroed, [["400012341234123000"]]):
        with pytest.raises(InputError, match="spreadsheet rounds"):
            rows(tmp_path, ["account"], *accounts)
    assert len(rows(tmp_path, ["account"], *zeroed, ["4000123412340001"])) == 4
