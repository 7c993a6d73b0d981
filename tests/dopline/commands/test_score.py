import csv

import numpy as np
import pytest

import dopline
from dopline.cli import main
from verifier.audio.files import write_audio
from verifier.formats.tables import read_table, write_table


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_development_trials(corpus, tmp_path):
    dev, scores = corpus / "dev", tmp_path / "scores.csv"
    assert main(["score", str(dev / "enrol.csv"), str(dev / "trials.csv"), "-o", str(scores)]) == 0
    trials = read(dev / "trials.csv")
    assert [{name: row[name] for name in trials[0]} for row in read(scores)] == trials
    summary = dopline.summarise(scores)
    assert summary["other-line"]["eer"] <= 0.012
    assert summary["same-line"]["eer"] <= 0.0051  # one trial in 197
    decisions = summary["all"]["decisions"]
    assert set(decisions["wrong-digits"]) == {"wrong-digits"}
    assert decisions["target"]["wrong-digits"] <= 0.02 * summary["all"]["targets"]


@pytest.fixture
def score(corpus, tmp_path, capsys):
    """Scores rows of (account, path, digits, Note), with one account and its attempt `a.wav`, which starts with 0."""
    attempt = next(
        row
        for row in read_table(corpus / "dev" / "trials.csv", ["label"])
        if (row.get("label"), row.get("condition"), row.digits()[0]) == ("target", "same-line", "0")
        and row.get("account").startswith("m")
    )
    write_audio(tmp_path / "a.wav", attempt.samples())
    write_audio(tmp_path / "silent.wav", np.zeros(8000, np.float32))
    own = [
        r for r in read_table(corpus / "dev" / "enrol.csv", ["account"]) if r.get("account") == attempt.get("account")
    ]
    write_table(
        tmp_path / "e.csv", ["account", "path", "digits"], (["007", r.recording().path, r.get("digits")] for r in own)
    )

    def run(*rows, output="s.csv"):
        (tmp_path / "t.csv").write_text("\n".join(["account,path,digits,Note", *rows]))
        status = main(["score", str(tmp_path / "e.csv"), str(tmp_path / "t.csv"), "-o", str(tmp_path / output)])
        return capsys.readouterr().err if status else read(tmp_path / output)

    run.digits = attempt.digits()
    return run


def test_the_score_rates_the_voice_whatever_was_said(score):
    right, wrong, silent = score(
        f"007,a.wav,{score.digits},=1+1", "007,a.wav,9 9 9 9 9 9", "007,silent.wav,1 2 3 4 5 6"
    )
    assert (right["decision"], right["heard"], right["Note"]) == ("accept", " ".join(score.digits), "'=1+1")
    assert (wrong["decision"], wrong["heard"], wrong["score"]) == ("wrong-digits", right["heard"], right["score"])
    assert (silent["decision"], silent["score"]) == ("no-speech", "")


def test_a_leading_zero_that_a_spreadsheet_dropped_is_pointed_out(score, caplog):
    (row,) = score(f"007,a.wav,{int(score.digits)}")
    assert row["decision"] == "wrong-digits"
    assert "line 2" in caplog.text and "leading 0" in caplog.text


def test_bad_rows_are_named_and_nothing_is_overwritten(score, tmp_path):
    assert "line 2: account '7' is not in" in score("7,a.wav,1 2 3")
    assert "line 3" in score("007,a.wav,1 2 3", "007,gone.wav,1 2 3")
    assert "one of the inputs" in score("007,a.wav,1 2 3", output="t.csv")
    assert not (tmp_path / "s.csv").exists()
