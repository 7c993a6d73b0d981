import asyncio
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from dopline import Installation, Take
from dopline.cli import main
from ivr.admin.doctor import examine
from ivr.admin.setup import set_up
from ivr.store.keys import Key
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire, read_speakers
from sim.rig.asterisk import find_asterisk
from sim.rig.served import write_config
from sim.rig.stand_in_ami import StandInAmi
from sim.transports.asterisk import real_pbx
from tests.neighbours import own_network
from tests.serving import AMI, SERVER


@pytest.fixture
async def ami():
    await (ami := StandInAmi()).start()
    yield ami
    await ami.stop()


def install(folder, settings, **tables):
    set_up(path := write_config(folder / "dopline.toml", [settings], server=SERVER))
    path.chmod(0o600)
    return write_config(path, [settings], server=SERVER, **tables)


async def complaints(path):
    findings = await asyncio.to_thread(lambda: list(examine(path)))
    assert all(bool(finding.fix) == (finding.status != "ok") for finding in findings)
    return {each.check: f"{each.status}: {each.detail}. {each.fix}" for each in findings if each.status != "ok"}


async def test_each_broken_part_is_named_and_the_others_are_still_checked(tmp_path, ami):
    ami.version = "20.5.0"
    (tmp_path / "not.pem").touch()
    http = {"certificate": "not.pem", "private_key": "not.pem"}
    path = install(tmp_path, ami.settings, verifier={"model": "nowhere"}, prompts={"folder": "none"}, http=http)
    (tmp_path / "dopline.key").write_text(Key().as_text())
    (tmp_path / "dopline.key").chmod(0o644)
    found = await complaints(path)
    expected = {
        "secrets": "warning: .*chmod o= .*dopline.key",
        "model": "failed: .*nowhere: is not a model's folder",
        "database": "failed: .*not the key that the store was made with",
        "prompts": "failed: .*texts.toml",
        "certificate": "failed: .*PEM",
        "Asterisk": "failed: .*20.5.0 is too old.*upgrade",
    }
    assert set(found) == set(expected)
    assert all(re.match(expected[check], found[check]) for check in expected), found


async def test_a_missing_key_a_wrong_secret_and_a_pbx_that_is_down(tmp_path, ami):
    path = install(tmp_path, ami.settings)
    (tmp_path / "dopline.key").unlink()
    write_config(path, [replace(ami.settings, secret="mistyped")], server=SERVER)
    found = await complaints(path)
    assert "key is missing" in found["key"] and "database" not in found
    assert "Authentication failed" in found["Asterisk"] and "manager reload" in found["Asterisk"]
    assert "'#include manager_dopline.conf'" in found["Asterisk"]  # Asterisk looks in its own folder
    assert "manager_dopline.conf does not match" in found["Asterisk files"]
    assert "mistyped" not in str(found)
    await ami.stop()
    assert "start Asterisk" in (await complaints(path))["Asterisk"]


def test_a_mistyped_setting_exits_1_with_the_nearest_right_one(tmp_path, capsys, closed_port):
    (path := tmp_path / "dopline.toml").write_text(f"[ami]\nport = {closed_port}\n[verifier]\nvosk_word = []\n")
    assert main(["doctor", "-c", str(path), "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)
    assert "did you mean vosk_words in [verifier]?" in finding["detail"]


@pytest.fixture
def network():
    with own_network(find_asterisk):
        yield


async def test_modules_and_dialplan_of_a_real_asterisk(network, tmp_path, capsys):
    path = install(tmp_path, AMI)
    async with real_pbx(tmp_path) as pbx:
        found = await complaints(path)
        assert set(found) == {"modules", "dialplan"} and "module load func_module.so" in found["modules"]
        for module in ("func_module.so", "func_dialplan.so"):
            await pbx.operator.request("ModuleLoad", LoadType="load", Module=module)
        assert await complaints(path) == {}
        assert await asyncio.to_thread(main, ["doctor", "-c", str(path)]) == 0
        assert "connected to version" in capsys.readouterr().out
        for module in ("app_audiosocket.so", "pbx_config.so"):
            await pbx.operator.request("ModuleLoad", LoadType="unload", Module=module)
        found = await complaints(path)
        assert found["modules"].startswith("failed: not loaded: app_audiosocket.so. ")
        assert found["dialplan"].startswith("failed")


async def test_watched_voices_that_another_model_measured_are_pointed_out(tmp_path, ami, capsys):
    path, speaker = install(tmp_path, ami.settings), read_speakers(SYNTHETIC_WORDS)[0]
    with Installation(path) as voices:
        voices.enrol("1", speaker.enrol)
        attempt = Take(Repertoire(speaker.test, np.random.default_rng(0)).say("941839"), "941839")
        assert voices.store.watchlist.mark(voices.verify("1", attempt).call_id, "fraud")
    assert "watchlist" not in await complaints(path)
    write_config(path, [ami.settings], server=SERVER, verifier={"system": "gmm"})
    assert (await complaints(path))["watchlist"].startswith("warning: 1 of 1 voices")
    main(["watchlist", "list", "-c", str(path)])
    assert "1 of 1 voices" in capsys.readouterr().out
