"""`dopline index` and `dopline enrol-all`."""

import itertools
import json
from datetime import datetime

import pytest
import soundfile
import soxr

from dopline import Installation, score_trials
from dopline.cli import main
from ivr.store.errors import StoreError
from ivr.store.local_model import LocalModel
from sim.callers.speakers import SYNTHETIC_WORDS, read_speakers
from verifier.formats.tables import read_table, write_table

WORDING = "I agree that my voice is kept, in order to know me."


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Laid out as AudioMNIST is."""
    folder = tmp_path_factory.mktemp("AudioMNIST") / "data"
    for name, speaker in zip(("01", "02"), read_speakers(SYNTHETIC_WORDS), strict=True):
        (folder / name).mkdir(parents=True)
        for digit in "0123456789":
            takes = [take for take in (*speaker.enrol, *speaker.test) if take.digits == digit]
            for number, take in zip((2, 3, 10, 11), takes, strict=False):
                soundfile.write(
                    folder / name / f"{digit}_{name}_{number}.wav", soxr.resample(take.samples, 1, 6), 48000
                )
    (folder / "01" / "._0_01_2.wav").write_text("what macOS leaves in archives")
    return folder


@pytest.fixture(scope="module")
def tables(dataset):
    output = dataset.parent / "tables"
    assert main(["index", str(dataset), "-o", str(output)]) == 0
    return output


def test_an_indexed_folder_can_be_simulated_and_scored(tables, verifier):
    speakers = read_speakers(tables / "words.csv")
    assert [(each.name, len(each.enrol), len(each.test)) for each in speakers] == [("01", 20, 20), ("02", 20, 20)]
    assert {row.get("path")[-6:] for row in read_table(tables / "enrol.csv", ["path"])} == {"_2.wav", "_3.wav"}
    results = score_trials(tables / "enrol.csv", tables / "trials.csv", verifier)
    scores = {
        kind: [each.score for each in results if each.trial.get("label") == kind] for kind in ("target", "impostor")
    }
    assert len(scores["target"]) == len(scores["impostor"]) == 6 and min(scores["target"]) > max(scores["impostor"])
    assert sum(each.heard == each.trial.digits() for each in results) >= 10


def test_impostors_have_the_holders_sex_where_it_is_known(dataset, tmp_path):
    notes = dataset / "audioMNIST_meta.txt"
    notes.write_text(json.dumps({"01": {"gender": "female"}, "02": {"gender": "male"}}))
    assert main(["index", str(dataset), "-o", str(tmp_path)]) == 0
    notes.unlink()
    pairs = {(row.get("account"), row.get("speaker")) for row in read_table(tmp_path / "trials.csv", ["path"])}
    assert pairs == {("f01", "f01"), ("m02", "m02")}


def test_index_overwrites_nothing_and_says_what_it_looks_for(dataset, tables, tmp_path, capsys):
    assert main(["index", str(dataset), "-o", str(tables)]) == main(["index", str(tmp_path), "-o", str(tmp_path)]) == 2
    errors = capsys.readouterr().err
    assert "is not empty" in errors and "named like 7_jackson_32.wav" in errors


def enrol_all(folder, capsys, *options):
    Installation.create(folder).close()
    capsys.readouterr()
    status = main(["enrol-all", str(folder / "all.csv"), "-c", str(folder / "dopline.toml"), "--json", *options])
    out, errors = capsys.readouterr()
    return status, json.loads(out) if out else errors


def rows_of(tables, speaker, account, *consent):
    rows = [row for row in read_table(tables / "enrol.csv", ["path"]) if row.get("account") == speaker]
    return [[account, row.recording().path, row.get("digits"), *consent] for row in rows]


def test_bad_rows_are_reported_by_line_and_the_rest_go_on(tables, tmp_path, capsys):
    good = rows_of(tables, "01", "007", WORDING, "2024-05-06", "signed form")
    path = good[0][1]
    bad = [
        ["007", "missing.wav", "1"],
        ["007", path, "one"],
        ["007", path, "1 2 3 4 5 6"],
        ["", path, "0"],
        [*"abcdefg"],
    ]
    refused = [*rows_of(tables, "02", "no", "no"), *rows_of(tables, "02", "date", WORDING, "05/06/2024")]
    few = rows_of(tables, "02", "few", WORDING)[:3]
    columns = ["account", "path", "digits", "consent", "consent_date", "consent_method"]
    write_table(tmp_path / "all.csv", columns, [*bad, *good, *refused, *few, *rows_of(tables, "02", "7", WORDING)])
    status, summary = enrol_all(tmp_path, capsys)
    assert (status, summary["enrolled"], summary["failed"]) == (1, ["007", "7"], ["no", "date", "few"])
    lines = sorted(int(problem.split(", line ")[1].partition(":")[0]) for problem in summary["problems"])
    assert lines == [2, 3, 4, 5, 6, 27, 47, 67]
    with Installation(tmp_path / "dopline.toml") as installation:
        assert [account.name for account in installation.store.accounts.all()] == ["007", "7"]
        consent = installation.store.voices.consent("007")
    assert (consent.wording, consent.method) == (WORDING, "signed form")
    assert consent.given_at == datetime(2024, 5, 6).astimezone()


def test_consent_is_needed_and_a_second_run_skips_what_is_done(tables, tmp_path, capsys):
    write_table(tmp_path / "all.csv", ["account", "path", "digits"], rows_of(tables, "01", "1"))
    status, message = enrol_all(tmp_path, capsys)
    assert status == 2 and "--consent" in message
    for options, state in (([], "enrolled"), ([], "already_enrolled"), (["--replace"], "enrolled")):
        status, summary = enrol_all(tmp_path, capsys, "--consent", WORDING, *options)
        assert (status, summary[state]) == (0, ["1"])


def test_the_date_and_method_of_consent_are_found_on_any_row_under_plain_headings(tables, tmp_path, capsys):
    rows = rows_of(tables, "01", "1")
    rows[-1] += ["2024-05-06", "signed form"]
    write_table(tmp_path / "all.csv", ["account", "path", "digits", "Consent Date", "consent-method"], rows)
    assert enrol_all(tmp_path, capsys, "--consent", WORDING)[0] == 0
    with Installation(tmp_path / "dopline.toml") as installation:
        consent = installation.store.voices.consent("1")
    assert (consent.given_at, consent.method) == (datetime(2024, 5, 6).astimezone(), "signed form")


def test_a_wording_is_shown_as_text_and_never_obeyed_by_the_terminal(tables, tmp_path, capsys):
    write_table(tmp_path / "all.csv", ["account", "path", "digits"], rows_of(tables, "01", "1"))
    enrol_all(tmp_path, capsys, "--consent", f"\x1b[2J{WORDING}")
    main(["accounts", "show", "1", "-c", str(tmp_path / "dopline.toml")])
    assert f": \\x1b[2J{WORDING}" in capsys.readouterr().out


def test_a_column_that_is_not_known_stops_both_commands_until_it_is_ignored(tables, tmp_path, capsys):
    write_table(tmp_path / "all.csv", ["account", "path", "digits", "Opted out"], rows_of(tables, "01", "1", "x"))
    status, message = enrol_all(tmp_path, capsys, "--consent", WORDING)
    assert status == 2 and "'Opted out' is not known" in message
    assert main(["enrol", "1", str(tmp_path / "all.csv"), "-c", str(tmp_path / "dopline.toml")]) == 2
    assert "'Opted out' is not known" in capsys.readouterr().err
    assert enrol_all(tmp_path, capsys, "--consent", WORDING, "--ignore-column", "opted out")[1]["enrolled"] == ["1"]


def test_enrol_takes_its_own_rows_and_their_consent_under_other_headings(tables, tmp_path, capsys):
    rows = [*rows_of(tables, "01", "1001", WORDING, "2024-05-06"), *rows_of(tables, "02", "1002", "Did not consent")]
    write_table(tmp_path / "t.csv", ["Account No.", "File Name", "Digits", "Consent", "Date of consent"], rows)
    with Installation.create(tmp_path) as installation:
        options = [str(tmp_path / "t.csv"), "-c", str(tmp_path / "dopline.toml")]
        assert [main(["enrol", account, *options]) for account in ("1001", "1002")] == [0, 2]
        assert "from 20 words" in capsys.readouterr().out
        consent = installation.store.voices.consent("1001")
    assert (consent.wording, consent.given_at) == (WORDING, datetime(2024, 5, 6).astimezone())


def test_only_those_who_said_yes_are_enrolled(tables, tmp_path, capsys):
    answers = {"yes": "Yes", "no": "no", "blank": "", "unclear": "ask again", "once": "TRUE"}
    rows = [row for account, answer in answers.items() for row in rows_of(tables, "01", account, answer)]
    rows[-1][-1] = "FALSE"
    write_table(tmp_path / "all.csv", ["account", "path", "digits", "Consent Given"], rows)
    status, summary = enrol_all(tmp_path, capsys, "--consent", WORDING)
    assert (status, summary["enrolled"], len(summary["failed"])) == (1, ["yes"], 4)


def test_one_name_is_one_account_however_its_accents_are_stored(tables, tmp_path, capsys):
    rows = [*rows_of(tables, "01", "Jos\u00e9")[:8], *rows_of(tables, "01", "Jose\u0301")[8:16]]
    write_table(tmp_path / "all.csv", ["account", "path", "digits"], rows)
    status, summary = enrol_all(tmp_path, capsys, "--consent", WORDING)
    assert (status, summary["enrolled"]) == (0, ["Jos\u00e9"])


def test_an_outage_stops_the_run_and_leaves_nobody_partly_enrolled(tables, tmp_path, capsys, monkeypatch):
    rows = [*rows_of(tables, "01", "1"), *rows_of(tables, "02", "2"), *rows_of(tables, "01", "3")]
    write_table(tmp_path / "all.csv", ["account", "path", "digits"], rows)
    apply, uses = LocalModel.apply, itertools.count()

    def fail_within_the_second_account(self, verifier):
        if 30 <= next(uses) < 35:
            raise StoreError("the database does not answer")
        return apply(self, verifier)

    monkeypatch.setattr(LocalModel, "apply", fail_within_the_second_account)
    status, message = enrol_all(tmp_path, capsys, "--consent", WORDING)
    assert status == 2 and "does not answer" in message and ", line " not in message
    monkeypatch.undo()
    status, summary = enrol_all(tmp_path, capsys, "--consent", WORDING)
    assert (status, summary["already_enrolled"], summary["enrolled"]) == (0, ["1"], ["2", "3"])
