import json
import re

import pytest

from dopline import Installation, Take
from dopline.cli import main
from verifier.audio.files import read_audio, write_audio
from verifier.errors import InputError


@pytest.fixture
def run(tmp_path, corpus, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    Installation.create(".").close()
    speech = read_audio(corpus / "dev" / "enrol" / "f00-0.flac")
    write_audio(tmp_path / "enrol.wav", speech[:-48_000])
    write_audio(tmp_path / "holder.wav", speech[-48_000:])
    write_audio(tmp_path / "brief.wav", speech[-64_000:-52_000])
    write_audio(tmp_path / "other.wav", read_audio(corpus / "dev" / "enrol" / "f02-0.flac")[:48_000])

    def command(*arguments):
        code, (out, err) = main([*arguments, "--json"]), capsys.readouterr()
        return code, json.loads(out) if out else err

    return command


def use(system, folder):
    config = folder / "dopline.toml"
    config.write_text(re.sub(r'(?m)^(# *)?system = "dop"', f'system = "{system}"', config.read_text()))


@pytest.mark.parametrize(("system", "source"), [("gmm", "enrol.wav"), ("smm", "enrol.csv")])
def test_the_commands_take_free_speech(run, tmp_path, system, source):
    use(system, tmp_path)
    (tmp_path / "enrol.csv").write_text("path\nenrol.wav\n")
    assert run("enrol", "1234", source)[0] == 0
    code, verdict = run("verify", "1234", "holder.wav")
    assert (code, verdict["decision"], verdict["heard"]) == (0, "accept", "")
    assert run("verify", "1234", "holder.wav")[1]["decision"] == "replayed"
    assert run("verify", "1234", "other.wav")[1]["decision"] in ("reject", "unsure")
    assert run("verify", "1234", "brief.wav")[0] == 1
    assert run("verify", "1234", "holder.wav", "-d", "1 1 1 1 1 1")[1]["decision"] == "wrong-digits"
    with Installation() as installation, pytest.raises(InputError, match="not a list of digits"):
        installation.verify("1234", Take(read_audio("holder.wav"), ""))


def test_the_default_system_does_not(run):
    code, message = run("verify", "1234", "holder.wav")
    assert code == 2
    assert "only gmm and smm" in message
