import re

from dopline.cli import main
from verifier.audio import SAMPLE_RATE, read_audio


def test_the_demo_needs_no_set_up(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert "synthetic" in printed
    assert re.findall(r"dialplan +([A-Z]+)", printed) == ["ENROLLED", "VERIFIED", "REJECTED"]
    assert len(re.findall(r"caller +\d +score [+-]\d", printed)) >= 12
    for name in ("1-enrolment", "2-genuine", "3-impostor"):
        samples = read_audio(tmp_path / "dopline-demo" / f"{name}.wav")
        assert len(samples) > 15 * SAMPLE_RATE
        assert samples.std() > 0.02
