"""Input that is cheap to send and costly to parse is refused, by processes that have little memory to spare."""

import asyncio
import resource
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from dopline.web.api.middleware import LARGEST_UPLOAD, MOST_UPLOAD_BYTES, MOST_UPLOADS
from dopline.web.console.middleware import UPLOAD
from ivr.admin.setup import open_store
from ivr.audio.prompts import TEXTS
from ivr.config import read_config
from ivr.store import Role
from sim.rig.served import served
from tests.memory_cap import run_capped
from tests.serving import AMI, install, until

PASSWORD = "a long enough password"
MB = 1 << 20


def cap_growth(pid, megabytes):
    with Path(f"/proc/{pid}/status").open() as status:
        now = next(int(line.split()[1]) for line in status if line.startswith("VmData")) << 10
    resource.prlimit(pid, resource.RLIMIT_DATA, (now + megabytes * MB, resource.RLIM_INFINITY))


@pytest.fixture
async def server(tmp_path, closed_port):
    with open_store(read_config(config := install(tmp_path, [replace(AMI, port=closed_port)]))) as store:
        for role in (Role.ADMINISTRATOR, Role.VIEWER):
            store.users.add(role, role, PASSWORD)
    async with served(config) as server:
        await server.started()
        headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
        async with httpx.AsyncClient(
            base_url=server.url, headers=headers, trust_env=False, timeout=60
        ) as server.client:
            yield server
        assert [entry for entry in server.log if "traceback" in entry] == []


async def test_json_and_forms_of_costly_shapes(server):
    client = server.client
    cap_growth(server.process.pid, 200)
    for body, status, cause in (
        (b"{" + b"".join(b'"%x":0,' % n for n in range(1_500_000)) + b'"a":0}', 413, "1,000 JSON values"),
        (b'{"consent":true,"recordings":[' + b"[]," * 5_000_000 + b"[]]}", 413, "1,000 JSON values"),
        (b"[" * 15 * MB, 413, "1,000 JSON values"),
        (b'{"consent":' + b"9" * 15 * MB + b"}", 400, "parsing"),
        (b'{"consent":true,"' + b"k" * 15 * MB + b'":0}', 422, "not permitted"),
    ):
        response = await client.put("/api/v1/enrolments/x", content=body)
        assert (response.status_code, cause in response.text, len(response.text) < 500) == (status, True, True)
    assert (await client.put("/api/v1/enrolments/x", content=b"[" * 999 + b"]" * 999)).is_client_error
    assert (await client.put("/api/v1/policies/x", content=b" " * MB)).status_code == 413
    assert (await client.post("/api/v1/codes", json=dict.fromkeys(range(2000)))).status_code == 413

    urlencoded = {"Content-Type": "application/x-www-form-urlencoded"}
    multipart = {"Content-Type": "multipart/form-data; boundary=b"}
    field = b'--b\r\nContent-Disposition: form-data; name="a"\r\n'
    for role, headers, body, status in (
        (Role.VIEWER, multipart, (field + b"\r\n\r\n") * 300_000, 403),
        (Role.ADMINISTRATOR, urlencoded, b"a=&" * 5 * MB, 413),
        (Role.ADMINISTRATOR, multipart, (field + b"\r\n\r\n") * 300_000, 400),
        (Role.ADMINISTRATOR, multipart, field + b"a: b\r\n" * 3_000_000, 400),
    ):
        await client.post("/login", data={"name": role, "password": PASSWORD}, headers=urlencoded)
        assert (await client.post(UPLOAD, content=body, headers=headers)).status_code == status


async def test_unfinished_uploads_keep_nobody_out_until_they_fill_the_memory_for_uploads(server):
    async def begin_upload(size):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.url.rpartition(":")[2])
        writers.enter_context(closing(writer))
        head = f"PUT /api/v1/enrolments/x HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {server.token}\r\n"
        writer.write(f"{head}Expect: 100-continue\r\nContent-Length: {LARGEST_UPLOAD}\r\n\r\n".encode())
        assert b" 100 " in await reader.readuntil(b"\r\n\r\n")  # so it has passed the gate
        writer.write(b" " * size)
        return reader

    async def another_upload_is_read():
        return (await server.client.put("/api/v1/enrolments/x", json={})).status_code == 422

    cap_growth(server.process.pid, MOST_UPLOAD_BYTES // MB + 150)
    with ExitStack() as writers:
        for _ in range(2 * MOST_UPLOADS):
            await begin_upload(1)
        assert await another_upload_is_read()
        large = [await begin_upload(LARGEST_UPLOAD - 1) for _ in range(MOST_UPLOAD_BYTES // LARGEST_UPLOAD + 1)]
        answers = [asyncio.create_task(reader.readline()) for reader in large]
        assert b" 429 " in await next(asyncio.as_completed(answers, timeout=60))
    await until(another_upload_is_read)


@pytest.mark.parametrize("key", ["a." * 40_000 + "a = 1", "[" + '\'a\' . "\\"".' * 40_000 + "a]"], ids=["key", "table"])
@pytest.mark.parametrize("name", ["dopline.toml", f"prompts/{TEXTS}"])
def test_a_long_dotted_key(tmp_path, closed_port, name, key):
    config = install(tmp_path, [replace(AMI, port=closed_port)])
    (tmp_path / name).write_text(f"# a comment\n{key}\n")
    run = run_capped(["doctor", "--config", config], 600, timeout=120)
    assert "line 2 has a dotted key of more than the limit of 32 parts" in " ".join((run.stdout + run.stderr).split())
