import socket
import struct
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from tests.recorders import RECORDERS, recorded
from verifier.audio import SAMPLE_RATE, from_pcm, to_pcm
from verifier.audio.files import decode_audio, read_audio
from verifier.errors import InputError
from verifier.evaluation.trials import score_trials
from verifier.formats.tables import read_table, write_table

# A file's name: its container, coding, rate and channels.
FORMATS = {
    "pcm.wav": ("WAV", "PCM_16", 8000, 1),
    "ulaw.wav": ("WAV", "ULAW", 8000, 1),
    "alaw.wav": ("WAV", "ALAW", 8000, 1),
    "gsm.WAV": ("WAV", "GSM610", 8000, 1),
    "gsm.wav49": ("WAV", "GSM610", 8000, 1),
    "24-bit.wav": ("WAVEX", "PCM_24", 48000, 2),
    "float.wav": ("WAV", "FLOAT", 11025, 1),
    "a.sln": ("RAW", "PCM_16", 8000, 1),
    "a.sln16": ("RAW", "PCM_16", 16000, 1),
    "a.ulaw": ("RAW", "ULAW", 8000, 1),
    "a.ALAW": ("RAW", "ALAW", 8000, 1),
    "a.gsm": ("RAW", "GSM610", 8000, 1),
    "a.sph": ("NIST", "PCM_16", 8000, 1),
    "a.flac": ("FLAC", "PCM_16", 22050, 1),
    "a.mp3": ("MP3", "MPEG_LAYER_III", 44100, 2),
    "a.ogg": ("OGG", "VORBIS", 16000, 2),
    "a.opus": ("OGG", "OPUS", 16000, 1),
}
TIMES = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
SWEEP = (0.3 * np.sin(2 * np.pi * (200 + 40 * TIMES) * TIMES)).astype(np.float32)


def save(folder, name, samples=SWEEP, prefix=""):
    container, coding, rate, channels = FORMATS[name]
    path, sides = folder / f"{prefix}{name}", np.tile(soxr.resample(samples, SAMPLE_RATE, rate)[:, None], channels)
    soundfile.write(path, sides, rate, coding, format=container)
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_samples_whole_or_in_part(tmp_path, name):
    path = save(tmp_path, name)
    whole, part = read_audio(path), read_audio(path, 1.5, 2.5)
    assert np.std(read_audio(path, 2.5)[:7999] - SWEEP[20000:27999]) < 0.25 * SWEEP.std()
    assert whole.dtype == np.float32 and len(SWEEP) <= len(whole) <= len(SWEEP) + 400
    assert np.std(whole[: len(SWEEP)] - SWEEP) < 0.15 * SWEEP.std()
    assert np.std(part[:7999] - SWEEP[12000:19999]) < 0.25 * SWEEP.std()


def test_the_same_speech_gives_the_same_decision_in_each_format(tmp_path, corpus, verifier):
    enrolments = [row for row in read_table(corpus / "dev" / "enrol.csv", ["account"]) if row.get("account") == "m10"]
    write_table(tmp_path / "e.csv", ["account", "path", "digits"], [_moved(row) for row in enrolments])
    trials = read_table(corpus / "dev" / "trials.csv", ["account"])
    own = [row for row in trials if (row.get("account"), row.get("condition")) == ("m10", "same-line")]
    for label, decision in (("target", "accept"), ("impostor", "reject"), ("wrong-digits", "wrong-digits")):
        row = next(row for row in own if row.get("label") == label)
        files = [["m10", save(tmp_path, name, row.samples()), row.get("digits")] for name in FORMATS]
        write_table(tmp_path / "t.csv", ["account", "path", "digits"], files)
        results = score_trials(tmp_path / "e.csv", tmp_path / "t.csv", verifier)
        assert [result.decision for result in results] == [decision] * len(FORMATS)


def _moved(row):
    return [row.get("account"), row.recording().path, row.get("digits")]


@pytest.mark.parametrize("name", [name for name, (container, *_) in FORMATS.items() if container != "RAW"])
@pytest.mark.parametrize("kept", [0.0005, 0.75])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    path = save(tmp_path, name, np.tile(SWEEP, 3))
    path.write_bytes(path.read_bytes()[: round(kept * path.stat().st_size) + 1])
    with pytest.raises(InputError, match=r"cut short|damaged"):
        read_audio(path)


@pytest.mark.parametrize("name", RECORDERS)
def test_what_recorders_make_is_read_whole_or_in_part_from_the_disk_or_memory(tmp_path, name):
    (path := tmp_path / name).write_bytes(recorded(SWEEP, name))
    whole = read_audio(path)
    delay = np.correlate(whole, SWEEP[:-1000]).argmax()  # a file with no header cannot tell of its encoder's delay
    assert len(SWEEP) <= len(whole) <= len(SWEEP) + 1000
    assert np.std(whole[delay : delay + 30000] - SWEEP[:30000]) < 0.15 * SWEEP.std()
    assert abs(np.correlate(whole, read_audio(path, 2)[:8000]).argmax() - 16000) <= 8  # WebM counts in milliseconds
    if name != "a.g722":
        assert (decode_audio(path.read_bytes(), "it", None, 60) == whole).all()


@pytest.mark.parametrize("name", ["saved.webm", "phone.m4a", "safari.mp4", "piped.flac"])
def test_a_recorders_file_that_is_cut_short_is_refused(name):
    audio = recorded(SWEEP, name)
    with pytest.raises(InputError, match=r"cut short|damaged"):
        decode_audio(audio[: len(audio) * 5 // 8], "it", None, 60)


@pytest.mark.parametrize(("magic", "frame"), [(b"#!AMR\n", b"\x3c" + bytes(31)), (b"#!AMR-WB\n", b"\x44" + bytes(60))])
def test_amr_is_read(magic, frame):
    assert len(decode_audio(magic + 100 * frame, "it", None, 60)) == 2 * SAMPLE_RATE


@pytest.mark.parametrize("claimed", [0, 2048, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_file_that_was_piped_or_never_closed_is_read_to_its_end(tmp_path, claimed):
    path = save(tmp_path, "pcm.wav")
    data = bytearray(path.read_bytes())
    data[4:8] = struct.pack("<I", min(claimed + 36, 0xFFFFFFFF))
    data[40:44] = struct.pack("<I", claimed)
    path.write_bytes(data)
    assert read_audio(path) == pytest.approx(SWEEP, abs=1e-4)


@pytest.mark.parametrize("tags", [b"LIST\x10\0\0\0INFOINAM\4\0\0\0call", b"TAG" + bytes(125)])
def test_tags_after_a_wav_files_audio_are_not_audio(tmp_path, tags):
    data = save(tmp_path, "pcm.wav").read_bytes()
    assert len(decode_audio(data + tags, "it", None, 60)) == len(SWEEP)


def test_a_playlist_opens_no_file_and_no_connection(tmp_path):
    save(tmp_path, "a.mp3")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        for name, text in (
            ("list.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{url}\n#EXT-X-ENDLIST\n"),
            ("list.wav", "ffconcat version 1.0\nfile a.mp3\n"),
        ):
            (tmp_path / name).write_text(text)
            with pytest.raises(InputError, match="not in an audio format"):
                read_audio(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_raw_file_is_mono_or_has_mixmonitors_two_channels(tmp_path, corpus):
    path = tmp_path / "call.raw"
    caller, agent = (read_audio(corpus / "dev" / "attempts" / name)[:16000] for name in ("0000.wav", "0001.wav"))
    for sides in ([caller], [caller, caller]):
        path.write_bytes(to_pcm(np.stack(sides, axis=1)))
        assert np.array_equal(read_audio(path), caller)
    for other in (agent, 0 * agent, np.roll(caller, 160)):
        path.write_bytes(to_pcm(np.stack([caller, other], axis=1)))
        with pytest.raises(InputError, match="2 channels differ"):
            read_audio(path)
        assert np.array_equal(read_audio(path, channel=1), caller)


def test_a_streamed_ogg_file_has_no_end_mark_and_is_read(tmp_path):
    data = (path := save(tmp_path, "a.opus")).read_bytes()
    path.write_bytes(data[: data.rindex(b"OggS")])
    assert len(read_audio(path)) > len(SWEEP) / 2


@pytest.mark.parametrize("name", ["a.wav", "a.sln", "a.mp3"])
def test_an_empty_or_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: no such file"):
        read_audio(tmp_path / name)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"{name}: is empty"):
        read_audio(tmp_path / name)


def test_an_hour_is_refused_whole_and_read_in_parts(tmp_path):
    with (path := tmp_path / "hour.sln").open("wb") as file:
        file.seek(2 * 3596 * SAMPLE_RATE)
        file.write(to_pcm(SWEEP))
    with pytest.raises(InputError, match="longer than the limit of 600 s"):
        read_audio(path)
    assert read_audio(path, 3596, 1e300) == pytest.approx(SWEEP, abs=1e-4)
    with pytest.raises(InputError, match="past its end"):
        read_audio(path, 1e300)


def test_a_file_is_read_anew_when_it_changes(tmp_path):
    assert read_audio(save(tmp_path, "a.gsm"), 1, 2).std() > 0.1
    assert read_audio(save(tmp_path, "a.gsm", np.zeros(24000, np.float32)), 1, 2).std() < 0.01


def test_two_parties_are_never_mixed(tmp_path):
    soundfile.write(path := tmp_path / "call.wav", np.stack([SWEEP, SWEEP[::-1]], axis=1), SAMPLE_RATE, "FLOAT")
    with pytest.raises(InputError, match="channels differ"):
        read_audio(path)
    with pytest.raises(InputError, match="has no channel 3"):
        read_audio(path, channel=3)
    assert (read_audio(path, channel=2) == SWEEP[::-1]).all()


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    soundfile.write(path := tmp_path / "nan.wav", [0.1, np.nan], SAMPLE_RATE, "FLOAT")
    with pytest.raises(InputError, match="not numbers"):
        read_audio(path)


@given(st.sampled_from(["pcm.wav", "gsm.WAV", "a.flac"]), st.integers(0, 70), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_samples_or_a_message(tmp_path_factory, name, place, junk):
    path = save(tmp_path_factory.getbasetemp(), name, SWEEP[:4000], "damaged-")
    data = path.read_bytes()
    path.write_bytes(data[:place] + junk + data[place + len(junk) :])
    try:
        assert np.isfinite(read_audio(path)).all()
    except InputError as error:
        assert str(path) in str(error)


@given(st.lists(st.integers(-32768, 32767)))
def test_pcm_survives_a_round_trip(values):
    pcm = struct.pack(f"<{len(values)}h", *values)
    assert to_pcm(from_pcm(pcm)) == pcm


def test_a_file_that_cannot_be_opened_is_bad_input(tmp_path, monkeypatch):
    path = save(tmp_path, "pcm.wav")
    monkeypatch.setattr(type(path), "open", Mock(side_effect=PermissionError(13, "Permission denied")))
    with pytest.raises(InputError, match=r"pcm\.wav: Permission denied"):
        read_audio(path)


def test_a_header_that_points_outside_its_file_is_bad_input(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "unclosed.caf", "w", SAMPLE_RATE, 1) as recorder:
        recorder.write(SWEEP)
        recorder.flush()
        with pytest.raises(InputError, match=r"unclosed\.caf"):
            read_audio(path)
