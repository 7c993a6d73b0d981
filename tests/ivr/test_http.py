import asyncio
import contextlib
from typing import Annotated

from fastapi import Body, FastAPI, WebSocket
from websockets.asyncio.client import connect

from ivr import http
from ivr.network import HttpSettings

STALL = 0.2
STALLED = [
    b"",
    b"GET / HT",
    b"GET /none HTTP/1.1\r\nHost: a\r\n\r\nGET",
    b"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n1",
]


async def test_a_stalled_request_is_dropped_and_a_slow_answer_or_a_websocket_is_not(monkeypatch):
    monkeypatch.setattr(http, "LONGEST_STALL", STALL)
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
