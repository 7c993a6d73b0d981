import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from dopline.cli import main
from verifier.audio import SAMPLE_RATE
from verifier.audio_files import read_audio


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


def test_the_demo_leaves_the_console_open_on_its_calls(tmp_path):
    command, env = [sys.executable, "-m", "dopline", "demo", "--console"], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as demo:
        try:
            invitation = next(line for line in demo.stdout if "The console is at" in line)
            url, name, password = re.search(r"(http\S+) .* as (\w+), .* (\S+)\)", invitation).groups()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as browser:
                browser.post("/login", data={"name": name, "password": password})
                reasons = re.findall(r"<td>(Voice[a-z ]+)</td>", browser.get("/calls").text)
        finally:
            demo.send_signal(signal.SIGTERM)
    assert reasons == ["Voice matched", "Voice differs", "Voice matched", "Voiceprint saved"]
    assert not list(tmp_path.glob("dopline-*/dopline.key"))
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)
