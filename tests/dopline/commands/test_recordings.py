import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import dopline
from dopline.cli import main
from sim.callers.speakers import read_speakers, silence
from tests.memory_cap import run_capped
from verifier.audio.files import write_audio
from verifier.formats.tables import read_table, write_table

DIGITS = "047193"


@pytest.fixture(scope="module")
def attempts(corpus):
    """Two men saying DIGITS, in words that they do not enrol with."""

    def say(speaker):
        words = [next(take.samples for take in speaker.test if take.digits == digit) for digit in DIGITS]
        return np.concatenate([piece for word in words for piece in (silence(0.2), word)])

    return {speaker.name: say(speaker) for speaker in read_speakers(corpus / "dev" / "words.csv")[20:22]}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, corpus, attempts):
    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        return code, output.out + output.err

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    for name, samples in {**attempts, "silence": silence(2)}.items():
        write_audio(tmp_path / f"{name}.wav", samples)
    run("init")
    config = tmp_path / "dopline.toml"
    config.write_text(config.read_text().replace("\n[call]\n", "\n[call]\nrefuse_replays = false\n"))
    assert run("enrol", "m20", corpus / "dev" / "enrol.csv", "--consent", "I agree.")[0] == 0
    return run


def decide(run, recording, digits=DIGITS, *options):
    code, output = run("verify", "m20", recording, "-d", digits, "--json", *options)
    return code, json.loads(output)["decision"]


def test_only_an_accept_exits_0_and_five_failures_lock(run):
    assert decide(run, "m20.wav", "0 4 7 1 9 3") == (0, "accept")
    assert decide(run, "m21.wav") in ((1, "reject"), (1, "unsure"))
    assert decide(run, "m20.wav", "852639") == (1, "wrong-digits")
    assert [decide(run, "silence.wav") for _ in range(3)] == [(1, "no-speech")] * 3
    assert decide(run, "m20.wav") == (1, "locked")
    run("accounts", "unlock", "m20")
    assert run("accounts", "revert", "m20")[0] == 0
    assert decide(run, "m20.wav") == (0, "accept")
    shown = json.loads(run("accounts", "show", "m20", "--json")[1])
    assert (shown["consent"]["wording"], len(shown["calls"]), shown["failures"]) == ("I agree.", 8, 0)
    assert "voice-matched" in run("accounts", "show", "m20")[1]


def test_a_stereo_recording_at_another_rate_needs_its_channel(run, attempts):
    length = max(map(len, attempts.values()))
    sides = np.stack([np.pad(attempts[name], (0, length - len(attempts[name]))) for name in ("m21", "m20")], axis=1)
    soundfile.write("call.wav", soxr.resample(sides, 8000, 44100), 44100)
    code, output = run("verify", "m20", "call.wav", "-d", DIGITS)
    assert (code, "channels differ" in output) == (2, True)
    assert decide(run, "call.wav", DIGITS, "--channel", 2) == (0, "accept")


def test_bad_input_is_named_and_costs_no_attempt(run, corpus):
    Path("half.wav").write_bytes(Path("m20.wav").read_bytes()[:30_000])
    Path("header.wav").write_bytes(Path("m20.wav").read_bytes()[:40] + bytes(4))
    for arguments, message in [
        (["verify", "m20", "half.wav", "-d", DIGITS], "cut short"),
        (["verify", "m20", "header.wav", "-d", DIGITS], "holds no audio"),
        (["verify", "m20", "m20.wav", "-d", "47193"], "needs 6 to 12 digits"),
        (["verify", "m20", "m20.wav", "-d", "4.7e5"], "not a list of digits"),
        (["verify", "m20", "missing.wav", "-d", DIGITS], "no such file"),
        (["verify", "nobody", "m20.wav", "-d", DIGITS], "no account 'nobody'"),
        (["enrol", "new", "m20.wav"], "once for each recording"),
        (["enrol", "new", corpus / "dev" / "enrol.csv"], "no rows for account 'new'"),
        (["enrol", "m20", "m21.wav", "-d", DIGITS], "enrolled already"),
    ]:
        code, output = run(*arguments)
        assert (code, message in output) == (2, True), output
    assert run("enrol", "m20", "silence.wav", "-d", "0123456789", "--replace")[0] == 2
    (account,) = json.loads(run("accounts", "list", "--json")[1])
    assert account["failures"] == 0
    assert decide(run, "m20.wav") == (0, "accept")


@pytest.mark.parametrize("has_length", [True, False])
def test_a_small_file_that_unpacks_to_ten_minutes_is_refused_in_little_memory(tmp_path, has_length):
    with soundfile.SoundFile(path := tmp_path / "long.flac", "w", 192_000, 1) as file:
        for _ in range(590):
            file.write(np.zeros(192_000, np.int16))
    if not has_length:
        path.write_bytes(path.read_bytes()[:22] + bytes(4) + path.read_bytes()[26:])
    result = run_capped(["verify", "1", path, "-d", DIGITS], 400)
    assert (result.returncode, "longer than the limit of 60 s" in result.stderr) == (2, True), result.stderr


def test_two_people_under_one_account_wait_for_an_operator(run, corpus):
    rows = [row for row in read_table(corpus / "dev" / "enrol.csv", ["path"]) if row.account() in ("m20", "m21")]
    files = [["joint", row.recording().path, row.get("digits")] for row in rows]
    write_table(Path("t.csv"), ["account", "path", "digits"], files)
    for command, status in ((["enrol", "joint"], 2), (["enrol-all", "--consent", "I agree to all this."], 1)):
        code, output = run(*command, "t.csv")
        assert (code, "more than one person" in output) == (status, True)
    assert [each["cause"] for each in json.loads(run("held", "list", "--json")[1])] == ["mixed-voices"]
    assert "not enrolled" in run("verify", "joint", "m21.wav", "-d", DIGITS)[1]


def test_from_python(tmp_path, corpus, attempts):
    holder = read_speakers(corpus / "dev" / "words.csv")[20]
    with dopline.Installation.create(tmp_path) as voices:
        voices.enrol("007", holder.enrol)
        assert voices.verify("007", dopline.Take(attempts["m20"], "0 4 7 1 9 3"))
        assert voices.verify("007", dopline.Take(attempts["m20"], DIGITS)).decision == "replayed"
        assert not voices.verify("007", dopline.Take(attempts["m21"], DIGITS))
        with pytest.raises(dopline.InputError, match="floats from -1 to 1"):
            voices.verify("007", dopline.Take((attempts["m20"] * 32767).astype(np.int16), DIGITS))
