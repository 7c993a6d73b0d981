import json
import re
from contextlib import chdir
from dataclasses import replace

import pytest

from benchmarks.__main__ import main
from benchmarks.commands import run_command
from dopline import cli
from dopline.web.api.app import ROUTERS
from sim.callers.speakers import SYNTHETIC_WORDS
from tests.serving import AMI, install
from verifier.errors import InputError


def test_every_command_works_and_every_operation_of_the_api_is_timed(monkeypatch, capsys):
    def run_here(arguments, folder):
        if arguments != ["--help"]:
            with chdir(folder):
                assert cli.main(arguments) == 0, (arguments, capsys.readouterr())
        capsys.readouterr()

    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    monkeypatch.setattr("benchmarks.commands.run_command", run_here)
    monkeypatch.setattr("benchmarks.commands._REPEATS", 1)
    assert main(["commands", str(SYNTHETIC_WORDS), "--json"]) == 0
    routes = [route for router in ROUTERS for route in router.routes]
    operations = {f"{min(route.methods)} {re.sub('{.*}', '{}', route.path)}" for route in routes}
    assert operations <= set(json.loads(capsys.readouterr().out)["api_ms"])


def test_a_command_that_ends_with_status_1_is_not_timed(tmp_path):
    install(tmp_path, [replace(AMI, port=0)])
    with pytest.raises(InputError, match="`dopline doctor` ended with status 1"):
        run_command(["doctor"], tmp_path)
