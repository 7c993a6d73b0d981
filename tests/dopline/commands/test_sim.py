import json
import shutil

import pytest

from dopline.cli import main
from ivr.audio.prompts import BUNDLED
from sim.callers.lines import LINES
from sim.callers.speakers import SYNTHETIC_WORDS
from sim.names import LINE_NAMES

SIM = ["sim", str(SYNTHETIC_WORDS)]


def test_json_has_the_documented_keys(capsys):
    assert main([*SIM, "--calls", "5", "--concurrent", "2", "--line", "landline", "--seed", "1", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["verdict_ms_p99"] > 0
    expected = {
        "genuine": {"calls": 3, "verified": 3},
        "impostor": {"calls": 2, "verified": 0},
        "dropped": 0,
        "digits_median": 6,
        "late_frames_pct": 0,
        "peak_concurrent": 2,
    }
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--calls", "2"], "1 of 1 verified"),
        (["--adaptation"], "moved by impostors: 0"),
        (["--scenario", "fishing"], "2 of 2    accounts locked"),
    ],
)
def test_the_summary_is_readable(capsys, options, expected):
    assert main([*SIM, *options]) == 0
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("option", ["--calls=0", "--concurrent=many", "--line=fax", "--seed=-1"])
def test_a_bad_option_is_named(capsys, option):
    with pytest.raises(SystemExit):
        main([*SIM, option])
    assert f"argument {option.split('=')[0]}" in capsys.readouterr().err


def test_a_noise_folder_must_hold_audio(capsys, tmp_path):
    assert main([*SIM, "--line", "noisy", "--noise", str(tmp_path)]) == 2
    assert "holds no WAV or FLAC" in capsys.readouterr().err


@pytest.mark.parametrize("mode", [["--calls", "1"], ["--adaptation"], ["--scenario", "fishing"]])
def test_the_named_prompts_are_the_ones_used(capsys, tmp_path, mode):
    shutil.copytree(BUNDLED, tmp_path / "prompts", ignore=shutil.ignore_patterns("7.wav"))
    assert main([*SIM, *mode, "--prompts", str(tmp_path / "prompts")]) == 2
    assert "7.wav" in capsys.readouterr().err


def test_every_line_is_offered():
    assert tuple(LINES) == LINE_NAMES
