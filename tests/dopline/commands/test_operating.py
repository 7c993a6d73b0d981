"""The commands by which an operator looks after calls, voices and the store."""

import json
import logging
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dopline
from dopline.cli import main
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire
from tests.whole_calls import speakers_in
from verifier.audio.files import read_audio

ACCOUNT, DIGITS = "4929-1111", "04719358"


@pytest.fixture
def voices(tmp_path, monkeypatch, verifier, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    dopline.Installation.create(".").close()
    config = Path("dopline.toml")
    config.write_text(config.read_text().replace("\n[store]\n", "\n[store]\naudio_days = 1\n"))
    with dopline.Installation() as voices:
        voices.verifier = verifier
        voices.enrol(ACCOUNT, speakers_in(SYNTHETIC_WORDS)[0].enrol[::2], consent="I agree.")
        yield voices


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def attempt(voices, speaker):
    words = Repertoire(speakers_in(SYNTHETIC_WORDS)[speaker].test, np.random.default_rng(0))
    return voices.verify(ACCOUNT, dopline.Take(np.concatenate([np.pad(words.say(d), 800) for d in DIGITS]), DIGITS))


def test_a_call_marked_as_fraud_flags_its_voice_until_it_is_removed(voices, run, capsys):
    fraud = attempt(voices, 1).call_id
    assert run("calls", "mark", fraud, "fraud")["watched"]
    assert [(entry["call_id"], entry["active"]) for entry in run("watchlist", "list")] == [(fraud, True)]
    again = attempt(voices, 1)
    assert (again.decision, attempt(voices, 0).decision) == ("watchlisted", "accept")
    assert [call["call_id"] for call in run("calls", "list", "--flagged")] == [again.call_id]
    assert main(["calls", "show", again.call_id]) == 0
    assert fraud in capsys.readouterr().out
    run("watchlist", "remove", fraud)
    assert run("watchlist", "list") == []


def test_another_voice_waits_for_an_operator(voices, run):
    with pytest.raises(dopline.InputError, match="waits for approval"):
        voices.enrol(ACCOUNT, speakers_in(SYNTHETIC_WORDS)[1].enrol[::2], replace=True)
    assert attempt(voices, 0)
    (held,) = run("held", "list")
    run("held", "audio", ACCOUNT, "held.wav")
    assert len(read_audio("held.wav")) > 80_000
    assert main(["held", "discard", ACCOUNT, "not-its-id"]) == 2
    run("held", "approve", ACCOUNT, held["id"])
    assert attempt(voices, 1)


def test_an_account_is_exported_whole_and_erased_without_trace(voices, run, caplog):
    call = attempt(voices, 0).call_id
    run("calls", "audio", call, "call.wav")
    run("accounts", "export", ACCOUNT, "export.zip")
    with zipfile.ZipFile("export.zip") as archive:
        account, names = json.loads(archive.read("account.json")), archive.namelist()
    assert (account["consent"]["wording"], account["calls"][0]["turns"][0]["heard"]) == ("I agree.", DIGITS)
    assert sum(name.startswith("enrolment/") for name in names) == 25
    assert {"voiceprint.safetensors", "calls/1/evidence.safetensors", f"calls/1/01-{DIGITS}.wav"} <= set(names)
    assert Path("export.zip").stat().st_mode & 0o077 == 0
    assert main(["accounts", "export", ACCOUNT, "export.zip"]) == 2
    run("accounts", "erase", ACCOUNT, "--yes")
    trail = run("store", "audit")
    assert [entry["action"] for entry in trail] == [
        "enrolment-saved",
        "verify",
        "audio-exported",
        *["exported"] * 2,
        "erased",
    ]
    assert ACCOUNT not in json.dumps(trail) + caplog.text
    assert run("calls", "list") == []


def test_back_up_lose_restore_and_rotate(voices, run, capsys):
    run("store", "backup", "backup.db")
    voices.close()
    Path("dopline.db").unlink()
    run("store", "restore", "backup.db")
    old_key = Path(run("store", "rotate-key")["old_key_file"])
    with dopline.Installation() as restored:
        restored.verifier = voices.verifier
        assert attempt(restored, 0)
    old_key.replace("dopline.key")
    assert main(["accounts", "list"]) == 2
    assert "not the key" in capsys.readouterr().err
