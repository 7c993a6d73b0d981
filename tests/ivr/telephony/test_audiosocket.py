"""AudioSocket's frames, and one connection."""

import asyncio
import select
import socket
import uuid
from contextlib import contextmanager, suppress
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.audio import FRAME
from ivr.session.events import Audio, HungUp, KeyPress
from ivr.telephony.audiosocket import CLOSING_TIME, AudioSocket, FrameParser, Kind, encode

frames = st.lists(st.tuples(st.integers(0, 255), st.binary(max_size=700)), max_size=20)

HELLO = encode(Kind.UUID, uuid.UUID(int=1).bytes)
FRAMES = st.one_of(
    st.binary(max_size=400).map(lambda half: encode(Kind.AUDIO, half * 2)),
    st.binary(max_size=2).map(lambda key: encode(Kind.KEY, key)),
    st.sampled_from(b"0123456789*#").map(lambda key: encode(Kind.KEY, bytes([key]))),
)
NOISE = st.one_of(st.builds(encode, st.integers(0, 255), st.binary(max_size=40)), st.binary(max_size=40))


def test_the_wire_format():
    assert encode(Kind.HANG_UP) == b"\0\0\0"
    assert encode(Kind.AUDIO, bytes(320))[:3] == b"\x10\x01\x40"
    assert FrameParser().feed(b"\x03\x00\x01#") == [(Kind.KEY, b"#")]


@given(frames, st.data())
def test_frames_survive_being_cut_anywhere(sent, data):
    stream = b"".join(encode(*frame) for frame in sent)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    parser = FrameParser()
    pieces = [stream[start:end] for start, end in pairwise([0, *cuts, len(stream)])]
    assert [frame for piece in pieces for frame in parser.feed(piece)] == sent


@given(st.binary(max_size=2000))
def test_any_bytes_parse_alike_whole_or_one_at_a_time(stream):
    parser = FrameParser()
    singly = [frame for byte in stream for frame in parser.feed(bytes([byte]))]
    assert singly == FrameParser().feed(stream)
    assert stream.startswith(b"".join(encode(*frame) for frame in singly))


def test_the_longest_frame_waits_for_its_last_byte():
    frame, parser = encode(Kind.AUDIO, bytes(65535)), FrameParser()
    assert parser.feed(frame[:-1]) == []
    assert parser.feed(frame[-1:]) == [(Kind.AUDIO, bytes(65535))]


@contextmanager
def connected():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as peer:
        ours = listener.accept()[0]
        line, events = AudioSocket(ours, "127.0.0.1"), []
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
    keys = [event.key for event in events if isinstance(event, KeyPress)]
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
            line.send(next(line.playout.frames))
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
