import json

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.papers.claims import eer_contest, rate_with_own_thresholds, trials_of
from benchmarks.papers.thesis import DOP, VARIANTS
from verifier.formats.tables import read_table, write_table
from verifier.metrics import speaker_specific_eer


@pytest.fixture
def small_corpus(corpus, tmp_path):
    trained = sorted({row.get("speaker") for row in read_table(corpus / "train" / "digits.csv", ["speaker"])})
    names = {"", "f00", "f02", "m10", "m11", *[name for name in trained if name.startswith("hyke")][::10]}
    for part in ("train/digits.csv", "dev/words.csv", "dev/enrol.csv", "dev/trials.csv"):
        rows = [row for row in read_table(corpus / part, ["path"]) if {row.get("speaker"), row.get("account")} <= names]
        cells = [
            {**row.cells, "path": row.recording().path}.values() for row in rows[: 60 if "trials" in part else None]
        ]
        (tmp_path / part).parent.mkdir(exist_ok=True)
        write_table(tmp_path / part, rows[0].headings, cells)
    (tmp_path / "noise").symlink_to(corpus / "noise")
    return tmp_path


def test_the_page_is_made_from_freshly_trained_systems(small_corpus, capsys, monkeypatch):
    monkeypatch.setattr("verifier.metrics.RESAMPLES", 20)
    monkeypatch.setattr("benchmarks.papers.segmental.SIZES", (64, 128, 256))
    monkeypatch.setattr("benchmarks.papers.segmental.LENGTHS", (1, 3))
    page = small_corpus / "page.md"
    assert main(["papers", str(small_corpus), "--calls", "4", "--json", "-o", str(page)]) == 0
    measured, text = json.loads(capsys.readouterr().out), page.read_text("utf-8")
    assert measured["thesis"]["variants"][DOP]["same-line"][0] <= 0.25
    assert np.mean(measured["segmental"]["rates"][-1]) < min(0.2, np.mean(measured["segmental"]["rates"][0]))
    assert all(f"| {name} |" in text for name in [*VARIANTS, "`dop`", "`hasas`", "`gmm`", "`smm`"])
    for claim in measured["thesis"]["claims"]:
        row = next(line for line in text.splitlines() if line.startswith(f"| {claim['claim']} |"))
        assert all(f"**{each['verdict']}**" in row for each in claim["ours"])


def test_a_folder_that_is_no_corpus_is_refused(tmp_path, capsys):
    assert main(["papers", str(tmp_path)]) == 2
    assert "has no train/digits.csv" in capsys.readouterr().err


def test_a_claim_that_fails_is_said_to_fail():
    names, rng = [f"{sex}{i}" for sex in "fm" for i in range(8)], np.random.default_rng(0)

    def system(gap):
        attempts = [(name, name) for name in names * 10]
        return trials_of(dict(zip(names, names, strict=True)), attempts, lambda a, b: gap * (a == b) + rng.normal())

    good, bad = system(4), system(1)
    assert len(good.scores) == 160 * 8
    verdicts = [eer_contest(*pair).verdict for pair in ((good, bad), (bad, good), (bad, bad))]
    assert verdicts == ["holds", "fails", "fails: a tie"]
    assert rate_with_own_thresholds(bad)(np.ones(len(bad.scores))) == pytest.approx(speaker_specific_eer(bad))
