"""Training and the benchmarks, on a corner of the corpus."""

import json
import os
import shlex
import sys

import pytest

import dopline
from dopline.cli import main
from verifier.formats.tables import read_table, write_table
from verifier.model import SHIPPED_MODEL, read_thresholds

COLUMNS = ["speaker", "path", "start", "end", "digits"]
OURSELVES = f"{shlex.quote(sys.executable)} -m dopline score {{enrol}} {{trials}} -o {{scores}}"


def copy(rows, columns, path):
    write_table(path, columns, ([row.recording().path if c == "path" else row.get(c) for c in columns] for row in rows))
    return str(path)


@pytest.fixture(scope="module")
def callers(corpus, tmp_path_factory):
    """A table with the first 50 or so words of that many telephone callers."""
    rows = [row for row in read_table(corpus / "train" / "digits.csv", COLUMNS) if row.get("speaker")[:6] == "hyke-m"]

    def table(count):
        words, kept = dict.fromkeys(list(dict.fromkeys(row.get("speaker") for row in rows))[:count], 0), []
        for row in rows:
            if words.get(row.get("speaker"), 99) < 48:
                words[row.get("speaker")] += len(row.digits())
                kept.append(row)
        return copy(kept, COLUMNS, tmp_path_factory.mktemp("callers") / "digits.csv")

    return table


@pytest.fixture(scope="module")
def trials(corpus, tmp_path_factory):
    """Enrolments and trials of three other callers."""
    folder, chosen = tmp_path_factory.mktemp("trials"), ("m10", "m11", "m15")
    return [
        copy(
            [
                row
                for row in read_table(corpus / "dev" / name, columns)
                if {row.get("account"), row.get("speaker")} <= {"", *chosen}
            ],
            columns,
            folder / name,
        )
        for name, columns in (
            ("enrol.csv", ["account", "path", "digits"]),
            ("trials.csv", ["account", "path", "digits", "label"]),
        )
    ]


def error_rate(model, trials, folder):
    assert main(["score", *trials, "-o", str(folder / "scores.csv"), "--model", str(model)]) == 0
    return dopline.summarise(folder / "scores.csv")["all"]["eer"]


def test_a_whole_model_is_trained_from_transcripts_alone(callers, trials, tmp_path, capsys):
    pytest.importorskip("torch", reason="needs the train extra")
    assert main(["train", callers(6), "-o", str(tmp_path / "model"), "--steps", "250"]) == 0
    report = capsys.readouterr().out
    assert "other line" in report and "right digit" in report
    assert read_thresholds(tmp_path / "model", "dop") == read_thresholds(SHIPPED_MODEL, "dop")  # six are too few to fit
    assert main(["train", callers(6), "-o", str(tmp_path / "model"), "--recogniser", "shipped"]) == 2
    assert "holds another recogniser" in capsys.readouterr().err
    assert error_rate(tmp_path / "model", trials, tmp_path) < 0.15


def test_a_speaker_embedding_is_fused_and_calibrated(callers, trials, tmp_path, capsys, monkeypatch):
    if not (network := os.environ.get("DOPLINE_EMBEDDING")):
        pytest.skip("needs a speaker-embedding network: set DOPLINE_EMBEDDING to its ONNX file")
    model = tmp_path / "model"
    monkeypatch.setattr("verifier.training.pipeline._CALLERS_TO_FIT_WATCHLIST", 6)
    assert main(["train", callers(6), "-o", str(model), "--recogniser", "shipped", "--embedding", network]) == 0
    assert "right digit" in capsys.readouterr().out  # or a recogniser of another language would go unnoticed
    assert dopline.Verifier.load(model).model.system.arrays["embedding_weight"] > 0
    own, shipped = read_thresholds(model, "dop"), read_thresholds(SHIPPED_MODEL, "dop")
    assert (own.floor, own.least_likeness) == (shipped.floor, shipped.least_likeness)
    assert own.watchlist != shipped.watchlist and own.watchlist.threshold(0.01) > own.watchlist.usual_quartile
    assert error_rate(model, trials, tmp_path) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "too little speech"), (["--system", "gnm"], "choose from"), (["--embedding", __file__], "not a usable ONNX")],
)
def test_what_cannot_work_is_refused_before_training(callers, tmp_path, capsys, options, message):
    assert main(["train", callers(3), "-o", str(tmp_path / "model"), *options]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "model").exists()


def test_another_network_in_the_folder_is_not_taken_for_a_recogniser(callers, tmp_path, capsys):
    (tmp_path / "campplus.onnx").touch()
    assert main(["train", callers(3), "-o", str(tmp_path), "--recogniser", "shipped"]) == 2
    assert "too little speech" in capsys.readouterr().err


def test_the_accuracy_benchmark_gives_a_peer_the_same_trials(callers, tmp_path, capsys):
    options = ["--calls", "4", "--peer", OURSELVES, "--plots", str(tmp_path), "--json"]
    assert main(["benchmark", "accuracy", callers(6), *options]) == 0
    figures = json.loads(capsys.readouterr().out)["voices"]["hyke"]
    assert figures["speakers"] == 6 and figures["eer"]["other-line"][0] < 0.2
    assert figures["peer_eer"]["other-line"][0] < 0.1
    assert "<svg" in (tmp_path / "det.svg").read_text()


def test_the_speed_benchmark_measures_both_sides(trials, capsys):
    assert main(["benchmark", "speed", *trials, "--peer", OURSELVES, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["attempts"] > 50 and figures["attempt_ms"] > 0 and 20 < figures["voiceprint_kb"] < 32
    assert figures["peer_score"]["megabytes"] == pytest.approx(figures["score"]["megabytes"], rel=0.2)
