import json
import os
import sqlite3
import stat
import subprocess
import sys

import pytest

import dopline
from dopline.cli import main
from ivr.config import read_config


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    assert main(["init"]) == 0
    return tmp_path


def test_secrets_are_fresh_and_private(folder):
    main(["init", "second"])
    for name in ("dopline.toml", "dopline.key", "dopline.db", "asterisk/manager_dopline.conf"):
        assert stat.S_IMODE((folder / name).stat().st_mode) == 0o600
        assert (folder / name).read_bytes() != (folder / "second" / name).read_bytes()
    secret = read_config(folder / "dopline.toml").ami[0].secret
    assert f"secret = {secret}\n" in (folder / "asterisk/manager_dopline.conf").read_text()


def test_running_again_follows_the_settings_and_keeps_the_rest(folder):
    config, example = folder / "dopline.toml", folder / "asterisk/extensions_dopline_example.conf"
    config.write_text(config.read_text().replace("# port = 9092", "port = 9100"))
    example.write_text("; mine")
    kept = {path: path.read_bytes() for path in (config, example, folder / "dopline.key")}
    assert main(["init"]) == 0
    assert ",127.0.0.1:9100)" in (folder / "asterisk/extensions_dopline.conf").read_text()
    assert {path: path.read_bytes() for path in kept} == kept


@pytest.mark.parametrize("command", [["init"], ["serve"], ["accounts", "list"]])
def test_a_missing_or_wrong_key_stops_everything(folder, capsys, closed_port, command):
    config = folder / "dopline.toml"
    config.write_text(config.read_text().replace("# port = 5038", f"port = {closed_port}"))
    main(["init", "second"])
    (folder / "dopline.key").unlink()
    assert main(command) == 2
    assert "the key is missing" in capsys.readouterr().err
    assert not (folder / "dopline.key").exists()
    (folder / "second/dopline.key").rename(folder / "dopline.key")
    assert main(command) == 2
    assert "not the key" in capsys.readouterr().err


def test_a_missing_database_is_not_quietly_replaced(folder, capsys):
    (folder / "dopline.db").unlink()
    assert main(["accounts", "code", "1"]) == 2
    assert "the database is missing" in capsys.readouterr().err


def test_a_code_is_issued_listed_and_erased(folder, capsys):
    def accounts(*arguments):
        capsys.readouterr()
        assert main(["accounts", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    code = accounts("code", "007")["code"]
    with dopline.Installation() as installation:
        assert installation.store.codes.check("007", code)
    assert [(account["name"], account["standing"]) for account in accounts("list")] == [("007", "not-enrolled")]
    assert [entry["action"] for entry in accounts("show", "007")["audit"]] == ["code-issued", "code-accepted"]
    for refused in (["show", "7"], ["erase", "007"], ["code", "007", "--hours", "nan"]):
        assert main(["accounts", *refused]) == 2
    accounts("erase", "007", "--yes")
    assert accounts("list") == []


def test_importing_dopline_loads_nothing_heavy_and_every_name_resolves():
    script = "import sys, dopline.cli; print(sorted({'numpy', 'sqlalchemy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert all(getattr(dopline, name).__name__ == name for name in dopline.__all__)


def test_an_old_sqlite_is_named_before_a_key_or_database_is_made(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert main(["init", str(tmp_path / "new")]) == 2
    assert "needs 3.35 or later" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["dopline.toml"]


def test_output_that_nobody_reads_is_no_error_to_report(folder):
    reading, writing = os.pipe()
    os.close(reading)
    run = subprocess.run([sys.executable, "-m", "dopline", "users", "list"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (run.returncode, run.stderr) == (141, b"")


def test_having_nowhere_to_keep_compiled_code_is_explained(folder):
    """As for a user with no home folder, and an install that they cannot write to."""
    nowhere = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    run = subprocess.run([sys.executable, "-m", "dopline", "tune"], env=nowhere, capture_output=True, text=True)
    assert run.returncode == 2 and "NUMBA_CACHE_DIR" in run.stderr
