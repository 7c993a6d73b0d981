"""A user's script, beside files of their own that have the names of Dopline's packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sim.callers.speakers import SYNTHETIC_WORDS

ENROL_AND_VERIFY = """
import csv, sys
import numpy as np
import dopline

folder = sys.argv[1].removesuffix("words.csv")
rows = [row for row in csv.DictReader(open(sys.argv[1])) if row["speaker"].startswith("f")]
audio = dopline.read_audio(folder + rows[0]["path"])
cut = lambda row: np.pad(audio[round(8000 * float(row["start"])) : round(8000 * float(row["end"]))], 800)
words = {row["digits"]: cut(row) for row in rows if row["use"] == "test"}
with dopline.Installation.create("installation") as installation:
    installation.enrol("1", [dopline.Take(cut(row), row["digits"]) for row in rows if row["use"] == "enrol"])
    print(installation.verify("1", dopline.Take(np.concatenate([words[d] for d in "047193"]), "047193")).decision)
"""


def python(folder, hiding, *arguments):
    for name in hiding:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("raise SystemExit('their code was run')")
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def test_their_own_prompts_dialplans_and_sim_do_not_matter_to_a_program(tmp_path):
    (tmp_path / "script.py").write_text(ENROL_AND_VERIFY)
    run = python(tmp_path, ["prompts.py", "dialplans.py", "sim.py"], "script.py", SYNTHETIC_WORDS)
    assert run.stdout == "accept\n", run.stderr


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        ("verifier.py", ["-c", "import dopline"]),
        ("verifier/__init__.py", ["-c", "import dopline"]),
        ("ivr.py", ["-c", "from dopline import Installation"]),
        ("ivr/__init__.py", ["-c", "import dopline.driving"]),
        ("ivr.py", ["-m", "dopline", "init"]),
        ("sim.py", ["-m", "dopline", "demo"]),
    ],
)
def test_a_file_that_hides_a_needed_package_is_named(tmp_path, theirs, arguments):
    error = python(tmp_path, [theirs], *arguments).stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: {tmp_path / Path(theirs).parts[0]} hides") and error.endswith("rename it")


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        (["ivr.py", "sim.py"], ["-m", "dopline", "--help"]),
        (["ivr.py", "sim.py"], ["-c", "from dopline import InputError, Take"]),
        (["sim.py", "ivr/notes.py", "verifier/notes.py"], ["-m", "dopline", "init"]),
    ],
)
def test_one_that_hides_nothing_needed_does_no_harm(tmp_path, theirs, arguments):
    run = python(tmp_path, theirs, *arguments)
    assert run.returncode == 0, run.stderr
