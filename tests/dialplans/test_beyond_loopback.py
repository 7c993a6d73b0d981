"""TLS, the tunnel in deploy/, and the refusal of plain text, inside a network of the test's own."""

import asyncio
import ssl
import subprocess
from dataclasses import replace

import pytest

from ivr.settings import ServerSettings
from ivr.telephony.audiosocket import Kind, encode
from ivr.telephony.pbx import Announcements, Health, Pbx
from sim.rig.served import served
from sim.rig.stand_in_ami import StandInAmi
from sim.transports.asterisk import real_pbx
from tests.neighbours import DEPLOY, listening, running
from tests.serving import AMI, SERVER, UNVERIFIED, Impatient, install

PBX, DOPLINE = "192.0.2.3", "192.0.2.4"


def certify(folder, name, address):
    """As docs/operating.md does."""
    command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650
        -subj /CN={name} -addext subjectAltName=IP:{address} -keyout {name}.key -out {name}.pem"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def tunnel_end(folder, side, **swapped):
    text = (DEPLOY / f"stunnel-{side}.conf").read_text()
    for name, other in swapped.items():
        text = text.replace(f"/etc/stunnel/{name}.", f"/etc/stunnel/{other}.")
    path = folder / f"stunnel-{side}.conf"
    path.write_text("foreground = yes\nsyslog = no\n" + text.replace("/etc/stunnel", str(folder)))
    return running("stunnel4", path)


async def first_try(ami, server=None):
    link = Pbx(ami, server or ServerSettings(), Announcements())
    task = asyncio.create_task(link.stay_connected())
    await link.tried.wait()
    task.cancel()
    return link


async def test_a_call_with_everything_encrypted(tmp_path):
    for name, address in (("pbx", PBX), ("server", DOPLINE), ("stranger", PBX)):
        certify(tmp_path, name, address)
    ami = replace(AMI, host=PBX, port=5039, tls=True, ca_file=tmp_path / "pbx.pem", permit=("192.0.2.0/24",))
    http = {"host": DOPLINE, "certificate": "server.pem", "private_key": "server.key"}
    config = install(tmp_path, [ami], server={**SERVER, "advertised": ["127.0.0.1:9091"]}, http=http)
    manager = (
        f"tlsenable = yes\ntlsbindaddr = 0.0.0.0:5039\n"
        f"tlscertfile = {tmp_path}/pbx.pem\ntlsprivatekey = {tmp_path}/pbx.key"
    )
    async with (
        asyncio.timeout(120),
        real_pbx(tmp_path, more_manager=manager) as pbx,
        served(config) as server,
        tunnel_end(tmp_path, "server"),
    ):
        await server.started()
        await listening(DOPLINE, 9094)
        server.tls = ssl.create_default_context(cafile=tmp_path / "server.pem")
        assert (await server.get("/ready"))[0] == 200
        server.url = server.url.replace("https", "http")
        with pytest.raises(OSError):
            await server.get("/ready")

        async with tunnel_end(tmp_path, "pbx"):
            await listening("127.0.0.1", 9091)
            assert await pbx.call(caller := Impatient()) == caller.put_through
        for stranger in ({"pbx": "stranger"}, {"server": "stranger"}):
            async with tunnel_end(tmp_path, "pbx", **stranger):
                await listening("127.0.0.1", 9091)
                assert await pbx.call(Impatient()) == UNVERIFIED

        for mistaken in (replace(ami, ca_file=tmp_path / "stranger.pem"), replace(ami, host="192.0.2.9")):
            assert "certificate is not trusted" in (await first_try(mistaken)).status


async def test_plain_text_is_refused_outside_the_trusted_network(tmp_path):
    asterisk = StandInAmi()
    asterisk.settings = replace(asterisk.settings, host=PBX)
    await asterisk.start()
    actions, respond = [], asterisk.respond
    asterisk.respond = lambda action: actions.append(action) or respond(action)
    refused = await first_try(asterisk.settings, ServerSettings(trusted_networks=("192.0.2.128/25",)))
    assert (refused.health, actions) == (Health.REFUSED, [])

    everywhere = {"host": "0.0.0.0", "advertised": [f"{PBX}:9092"], "trusted_networks": [PBX]}
    config = install(tmp_path, [asterisk.settings], server=everywhere, http={"host": "0.0.0.0", "port": 9093})
    async with asyncio.timeout(120), served(config) as server:
        await server.started()
        for address, status, first in ((PBX, 200, Kind.AUDIO), (DOPLINE, 403, Kind.HANG_UP)):
            reader, writer = await asyncio.open_connection(address, server.port, local_addr=(address, 0))
            assert await reader.read(1) == encode(first)[:1]
            writer.close()
            reader, writer = await asyncio.open_connection(address, 9093, local_addr=(address, 0))
            writer.write(b"GET /health HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 127.0.0.1\r\n\r\n")
            assert int((await reader.readline()).split()[1]) == status
            writer.close()
    await asterisk.stop()
