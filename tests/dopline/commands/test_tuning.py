"""The commands that share the console's logic."""

import asyncio
import io
import json
import socket
from pathlib import Path

import numpy as np
import pytest

import dopline
from dopline.cli import main
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire
from sim.rig.served import served, write_config
from sim.transports.audiosocket import StandInPbx
from tests.serving import AMI, RawLine, until
from tests.whole_calls import speakers_in
from verifier.settings import VerifierSettings


@pytest.fixture
def voices(tmp_path, monkeypatch, verifier):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DOPLINE_CONFIG", raising=False)
    monkeypatch.setattr(VerifierSettings, "load", lambda _: verifier)
    write_config(Path("dopline.toml"), [AMI], call={"refuse_replays": False})
    with dopline.Installation.create(".") as voices:
        yield voices


@pytest.fixture
def run(voices, capsys):
    def run(line, code=0):
        assert main(line.split()) == code
        out, error = capsys.readouterr()
        return error if code else json.loads(out) if "--json" in line else out

    return run


def test_tuning_from_calls_to_an_applied_policy_and_back(voices, run):
    assert "Too little data" in run("tune")
    john, cori = speakers_in(SYNTHETIC_WORDS)
    for account, speaker in (("1", john), ("2", cori)):
        voices.enrol(account, speaker.enrol[::2])
    for speaker, digits in ((john, "047193"), (cori, "258604"), (cori, "719358"), (cori, "102938")):
        take = dopline.Take(Repertoire(speaker.test, np.random.default_rng(0)).say(digits), digits)
        voices.verify("1", take)
    report = run("tune --false-accept-rate 0.3% --min-digits 8 --apply --json")
    assert report["trials"] == {"genuine": 1, "impostor": 1, "accounts": 1}
    assert (report["turned_away"]["value"], report["false_accepts"]["value"], report["enough_data"]) == (0.75, 0, False)
    assert run("policies list --json") == [report["applied"]["after"]]
    assert "0.3% false accepts, 8-12 digits" in run("policies history")
    assert "the configuration's" in run("policies undo")
    assert [concern["account"] for concern in run("accounts concerns --json")] == ["1"]
    assert len(run("calls list --account 1 --reason voice-differs --json")) == 3
    assert run("calls summary --json")["results"] == {"verified": 1, "rejected": 3}


def test_a_loaded_scores_file(run):
    assert "no scores file" in run("tune --loaded", 2)
    Path("s.csv").write_text("label,score\n" + "target,9\n" * 3 + "target,-9\nimpostor,-9\n")
    assert "25.00%" in run("tune --load s.csv")
    assert run("tune --loaded --json")["false_rejects"]["value"] == 0.25
    run("tune --unload")
    run("tune --loaded", 2)


def test_a_recording_follows_policies_too(voices, run):
    john = speakers_in(SYNTHETIC_WORDS)[0]
    voices.enrol("1", john.enrol[::2])
    take = dopline.Take(Repertoire(john.test, np.random.default_rng(0)).say("047193"), "047193")
    run("policies set transfer --min-digits 8")
    with pytest.raises(dopline.InputError, match="8 to 12 digits"):
        voices.verify("1", take, policy="transfer")
    run("policies set pilot --shadow")
    assert run("policies set pilot --max-digits 9 --json")["after"]["shadow"]
    run("accounts policy 1 pilot")
    assert run("accounts list --standing open --json")[0]["policy"] == "pilot"
    verdict = voices.verify("1", take)
    assert (bool(verdict), verdict.decision) == (False, "shadow")


def test_users_and_tokens(voices, run, monkeypatch):
    store, first = voices.store, run("users add ada --json")
    assert store.logins.find(store.logins.open("ada", first["password"], "")).user.role == "administrator"
    monkeypatch.setattr("sys.stdin", io.StringIO("a password of my own\n"))
    assert run("users add bo --ask --json") == {"name": "bo", "role": "viewer"}
    assert store.logins.open("bo", "a password of my own", "")
    assert "last administrator" in run("users remove ada", 2)
    run("users role bo administrator")
    run("users remove ada")
    assert store.logins.open("bo", run("users password bo").split()[-1], "")
    assert [user["name"] for user in run("users list --json")] == ["bo"]
    token = run("tokens issue crm --role application --days 1").strip()
    assert store.tokens.find(token).role == run("tokens list --json")[0]["role"] == "application"
    run("tokens revoke crm")
    assert store.tokens.find(token) is None


async def test_a_real_server_shows_its_live_calls(run, voices):
    async with StandInPbx() as pbx:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            config = write_config(Path("dopline.toml"), [pbx.ami.settings], http={"port": spare.getsockname()[1]})
        assert "no server is running" in run("calls live", 2)
        run("policies set default --shadow")
        async with served(config) as server:
            await server.started()
            assert "shadow" in (await server.logged("is not in force"))["message"]
            pbx.port = server.port
            await (line := await RawLine.open(pbx)).until_prompted()
            await until(lambda: asyncio.to_thread(run, "calls live --json"))
            assert line.request.call_id in await asyncio.to_thread(run, "calls live")
            line.writer.close()
    assert [token.name.partition("-")[0] for token in voices.store.tokens.all()] == ["simulator"]
