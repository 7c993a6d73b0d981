from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from ivr.telephony.frames import FrameParser, Kind, encode

frames = st.lists(st.tuples(st.integers(0, 255), st.binary(max_size=700)), max_size=20)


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
