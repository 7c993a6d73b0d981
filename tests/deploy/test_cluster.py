"""Two servers that share a real PostgreSQL, behind a real HAProxy with the configuration in deploy/."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dopline.cli import main
from sim.rig.served import served
from sim.transports.audiosocket import PromptDetector, StandInPbx
from tests.neighbours import DEPLOY, listening, own_network, running
from tests.postgres import running_postgres
from tests.serving import UNVERIFIED, Impatient, Pair, brief_prompts, install, until, until_ready


@pytest.fixture
def postgres():
    with own_network(), running_postgres() as postgres:
        yield postgres


async def test_one_server_is_killed_and_the_database_restarts(postgres, tmp_path, corpus, verifier):
    pair = Pair.of(corpus)
    woman, man = pair.speakers
    store = {"url": postgres.new_database().render_as_string(hide_password=False), "key_file": tmp_path / "shared.key"}

    def machine(host, *enrolled):
        server = {"host": host, "port": 9092, "trusted_networks": ["192.0.2.0/24"]}
        http = {"host": host, "port": 9093}
        return served(install(tmp_path / host, [pbx.ami.settings], *enrolled, server=server, http=http, store=store))

    async def results(*callers):
        return [got.result for got in await asyncio.gather(*map(pbx.call, callers))]

    async with (
        asyncio.timeout(240),
        StandInPbx(PromptDetector(brief_prompts(tmp_path / "prompts"))) as pbx,
        machine("192.0.2.4", pair, verifier) as one,
        machine("192.0.2.5") as two,
    ):
        await asyncio.gather(one.started(), two.started())
        async with running("haproxy", "-f", DEPLOY / "haproxy.cfg"):
            pbx.port = 9090
            await listening("127.0.0.1", pbx.port)
            callers = [Impatient(key="") for _ in range(4)]
            calls = asyncio.gather(*map(pbx.call, callers))
            await until(lambda: all(caller.prompted.is_set() for caller in callers))
            one.process.kill()
            await one.reading
            for caller in callers:
                caller.key = "0"
            assert await results(Impatient(), Impatient()) == ["operator"] * 2
            assert set(await calls) == {UNVERIFIED, callers[0].put_through}

            caller = pair.ring(woman)
            cut_off = asyncio.create_task(results(caller))
            await until(lambda: caller.transcript)
            await asyncio.to_thread(postgres.stop)
            await until_ready(two, "the database does not answer")
            assert await cut_off == ["error"]

            await asyncio.to_thread(postgres.start)
            await until_ready(two)
            while await results(Impatient()) != ["operator"]:  # until HAProxy has seen it too
                await asyncio.sleep(0.2)
            assert await results(pair.ring(woman), pair.ring(man, woman)) == ["verified", "rejected"]


def test_a_second_machine_never_makes_a_new_key_for_a_shared_database(postgres, tmp_path, capsys):
    url = postgres.new_database().render_as_string(hide_password=False)
    (tmp_path / "dopline.toml").write_text(f'[ami]\nsecret = "s"\n[store]\nurl = "{url}"\n')
    init = ["init", str(tmp_path)]
    assert main(init) == 0
    (tmp_path / "dopline.key").unlink()
    assert main(init) == 2
    assert "the key is missing" in capsys.readouterr().err
    assert not (tmp_path / "dopline.key").exists()


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit = tmp_path / "dopline.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/dopline/bin", str(Path(sys.executable).parent)))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr
