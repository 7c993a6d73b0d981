"""`--help` is quick if it imports no large library."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dopline.cli import COMMANDS, SUBCOMMANDS, main

EVERY_COMMAND = [f"{name} {sub}".strip() for name in COMMANDS for sub in SUBCOMMANDS.get(name, [""])]
SHOW_HELP = """
import contextlib, sys
before = set(sys.modules)
from dopline.cli import main
for command in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    packages = {name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
    assert packages <= {"dopline", "sim", "ivr", "verifier"}, f"{command} imports {packages}"
"""


def test_help_needs_only_the_standard_library():
    run = subprocess.run([sys.executable, "-c", SHOW_HELP, *EVERY_COMMAND], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("usage: dopline ") == len(EVERY_COMMAND)


def test_commands_that_score_nothing_need_none_of_the_libraries_that_do():
    script = "import sys, ivr.admin.setup, ivr.admin.export, ivr.service.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "scipy", "onnxruntime", "alembic", "fastapi"} & set(loaded)


def test_the_reference_lists_every_command():
    reference = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
    assert [each for each in EVERY_COMMAND if not re.search(rf"^\| `{each}[ `]", reference, re.MULTILINE)] == []


def test_with_no_command_it_lists_them_and_it_knows_its_version(capsys):
    assert main([]) == 2
    assert COMMANDS["serve"] in " ".join(capsys.readouterr().err.split())
    with pytest.raises(SystemExit):
        main(["--version"])
    assert re.fullmatch(r"dopline \d+\.\d+\S*\n", capsys.readouterr().out)
