"""One connection, fed whatever a peer might send."""

import asyncio
import select
import socket
import uuid
from contextlib import contextmanager, suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.events import Audio, HungUp, Key
from ivr.playout import FRAME
from ivr.telephony.frames import FrameParser, Kind, encode
from ivr.telephony.line import CLOSING_TIME, Line

HELLO = encode(Kind.UUID, uuid.UUID(int=1).bytes)
FRAMES = st.one_of(
    st.binary(max_size=400).map(lambda half: encode(Kind.AUDIO, half * 2)),
    st.binary(max_size=2).map(lambda key: encode(Kind.KEY, key)),
    st.sampled_from(b"0123456789*#").map(lambda key: encode(Kind.KEY, bytes([key]))),
)
NOISE = st.one_of(st.builds(encode, st.integers(0, 255), st.binary(max_size=40)), st.binary(max_size=40))


@contextmanager
def connected():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as peer:
        ours = listener.accept()[0]
        line, events = Line(ours, "127.0.0.1"), []
        line.listener = lambda event, now: events.append(event)

        def poll(after=0):
            select.select([ours], [], [], 5)
            line.poll(asyncio.get_running_loop().time() + after)

        with ours:
            yield line, peer, events, poll


@settings(max_examples=300)
@given(st.booleans(), st.lists(st.one_of(FRAMES, FRAMES, NOISE), max_size=12))
def test_any_stream_gives_well_formed_events_and_one_hang_up(greets, pieces):
    async def run():
        with connected() as (line, peer, events, poll):
            peer.sendall(HELLO * greets + b"".join(pieces))
            peer.shutdown(socket.SHUT_WR)
            while not line.is_closed:
                poll()
            return line.call_id.result(), events

    call_id, events = asyncio.run(run())
    audio = [event.pcm for event in events if isinstance(event, Audio)]
    keys = [event.key for event in events if isinstance(event, Key)]
    assert events.index(HungUp()) == len(events) - 1
    assert all(pcm and len(pcm) % 2 == 0 for pcm in audio)
    sent = [payload for kind, payload in FrameParser().feed(b"".join(pieces)) if kind == Kind.AUDIO]
    assert b"".join(sent).startswith(b"".join(audio))
    assert all(len(key) == 1 and key in "0123456789*#ABCD" for key in keys)
    assert call_id if greets else call_id or not (audio or keys)


async def test_a_peer_that_never_reads_is_dropped_with_nothing_queued_for_it():
    with connected() as (line, _, events, _):
        frames = 0
        while line.is_open:
            line.send_frame()
            frames += 1
        assert (line.is_closed, events) == (True, [HungUp()])
        assert frames * FRAME < 600


async def test_an_endless_stream_is_cut_off():
    with connected() as (line, peer, events, poll):
        peer.sendall(HELLO)
        while not line.is_closed:
            with suppress(ConnectionError):
                peer.sendall(encode(Kind.AUDIO, bytes(320)) * 20)
            poll()
        assert sum(isinstance(event, Audio) for event in events) * FRAME < 30


async def test_a_line_handed_back_reads_on_so_as_not_to_reset_and_is_closed_in_the_end():
    with connected() as (line, peer, _, poll):
        line.hand_back()
        peer.sendall(HELLO)
        poll()
        assert (peer.recv(10), line.is_closed) == (encode(Kind.HANG_UP), False)
        peer.sendall(HELLO)
        poll(after=CLOSING_TIME + 1)
        assert (peer.recv(10), line.is_closed) == (b"", True)
