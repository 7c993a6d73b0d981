import asyncio
import contextlib
import math
from typing import Annotated

import pytest
from fastapi import Body, FastAPI, Request, WebSocket
from starlette.requests import ClientDisconnect
from websockets.asyncio.client import connect

from ivr.service import http
from ivr.settings import HttpSettings
from sim.transports.live import FastLoop

STALL = 0.2
STALLED = [
    b"",
    b"GET / HT",
    b"GET /none HTTP/1.1\r\nHost: a\r\n\r\nGET",
    b"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n1",
]


async def test_a_stalled_request_is_dropped_and_a_slow_answer_or_a_websocket_is_not(monkeypatch):
    monkeypatch.setattr(http, "LONGEST_STALL", STALL)
    monkeypatch.setattr(http, "_CHECK_INTERVAL", STALL / 10)
    app = FastAPI()

    @app.put("/")
    async def slow(body: Annotated[int, Body()]):
        await asyncio.sleep(3 * STALL)
        return "answered"

    @app.websocket("/")
    async def line(socket: WebSocket):
        await socket.accept()
        await asyncio.sleep(3 * STALL)
        await socket.send_text("answered")

    async with asyncio.timeout(60), http.serving_http(app, HttpSettings(port=0), lambda host: True) as url:

        async def until_closed(request):
            reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
            writer.write(request)
            with contextlib.closing(writer):
                return await reader.read()

        whole = b"PUT / HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 1\r\n\r\n1"
        async with connect(url.replace("http", "ws"), proxy=None) as socket:
            answers = await asyncio.gather(*map(until_closed, [whole, *STALLED]))
            assert await socket.recv() == "answered"
    assert [b"answered" in answer for answer in answers] == [True, False, False, False, False]


HEAD = b"PUT / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 60000\r\n\r\n"


@pytest.mark.parametrize(
    ("at_once", "step", "pause", "status"),
    [
        (0, 1, 20, 408),  # in the head
        (len(HEAD), 1, 20, 408),
        (len(HEAD) + 50_000, 1, 20, 408),  # a quick start buys no time
        (len(HEAD), 100, 1, 408),
        (len(HEAD), 600, 1, 200),
        (len(HEAD), 15_000, 25, 200),
    ],
)
def test_a_trickle_is_refused_and_a_slow_line_is_not(at_once, step, pause, status):
    app, request = FastAPI(), HEAD + bytes(60_000)

    @app.put("/")
    async def read(request: Request):
        with contextlib.suppress(ClientDisconnect):
            await request.body()

    async def trickle():
        async with http.serving_http(app, HttpSettings(port=0), lambda host: True) as url:
            reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
            answer, sent = asyncio.create_task(reader.readline()), at_once
            with contextlib.closing(writer):
                writer.write(request[:at_once])
                while not answer.done():
                    writer.write(request[sent : (sent := sent + step)])
                    await asyncio.wait([answer], timeout=pause)
            return int(answer.result().split()[1]), asyncio.get_running_loop().time()

    with asyncio.Runner(loop_factory=lambda: FastLoop(math.inf)) as runner:
        got, seconds = runner.run(trickle())
    assert got == status
    assert status == 200 or seconds < 40
