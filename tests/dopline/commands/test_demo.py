import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace

import httpx
import pytest

from dopline.cli import main
from ivr.jobs.runner import JobRunner
from sim.transports.live import FastLoop
from verifier.audio import SAMPLE_RATE
from verifier.audio.files import read_audio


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


def test_the_demo_fails_if_a_call_ends_as_it_should_not(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sim.scenarios.demo.lookalikes", lambda holder, speakers: [replace(holder, test=holder.enrol[:1])]
    )
    assert main(["demo", "-o", str(tmp_path)]) == 1
    assert re.fullmatch("dopline: call 3 should have ended rejected, but ended no-input\n", capsys.readouterr().err)


def test_the_demos_clock_stands_still_while_a_job_runs(tmp_path, monkeypatch):
    loops, jobs_seconds, run = [], [], JobRunner.run

    def slowly(runner, *job):
        started = loops[-1].time()
        time.sleep(0.005)
        end = run(runner, *job)
        jobs_seconds.append(loops[-1].time() - started)
        return end

    monkeypatch.setattr("sim.transports.audiosocket.FastLoop", lambda speed: loops.append(FastLoop(speed)) or loops[-1])
    monkeypatch.setattr(JobRunner, "run", slowly)
    monkeypatch.setattr("ivr.session.jobs.LONGEST_JOB", 0)  # by the real clock, every job is now too late
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert set(jobs_seconds) == {0}
