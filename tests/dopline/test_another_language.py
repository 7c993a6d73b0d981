"""Calls in Korean: a prompts folder, and Vosk as the front end."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ivr.admin.setup import open_store, set_up
from ivr.audio.prompts import BUNDLED, TEXTS, PromptSet, read_texts
from ivr.config import read_config
from ivr.results import CallRequest, Purpose
from ivr.session.actions import Play
from ivr.settings import CallSettings
from sim.backend import Backend, scratch_backend
from sim.callers.caller import new_call_id
from sim.callers.lines import LINES
from sim.callers.speakers import read_speakers
from sim.rig.served import served, write_config
from sim.transports.audiosocket import PromptDetector, StandInPbx
from sim.transports.memory import run_calls
from tests.korean import STAND_INS, korean_verifier, say, vosk_folder, write_words
from tests.serving import QUICK_CALLS, Pair
from verifier.audio.files import write_audio

CONSENT = "목소리를 암호화하여 보관합니다."
# A digit at a time: in strings, Vosk mishears espeak-ng too often.
CALLS = {**QUICK_CALLS, "group_size": 1, "enrol_group_size": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("프롬프트")
    texts = dict.fromkeys(read_texts(BUNDLED), "네.") | dict(zip("0123456789", STAND_INS, strict=True))
    texts |= {"consent": CONSENT, "ask-account": "계좌.", "ask-code": "암호를.", "ask-consent": "동의하면."}
    lines = (f"{name} = {json.dumps(text, ensure_ascii=False)}\r\n" for name, text in texts.items())
    (folder / TEXTS).write_text("".join(lines), "utf-8-sig")
    for name, text in texts.items():
        sound = say(text, "ko+m3", 200)
        write_audio(folder / f"{name}.wav", sound[slice(*np.flatnonzero(abs(sound) > 0.01)[[0, -1]])])
    return folder


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return Pair(read_speakers(write_words(tmp_path_factory.mktemp("words"))), LINES["clean"])


def test_a_caller_enrols_and_is_verified_without_a_word_of_english(folder, pair):
    woman = pair.speakers[0]
    with scratch_backend(korean_verifier(STAND_INS), CallSettings(**CALLS)) as backend:
        backend = replace(backend, prompts=PromptSet.load(folder))
        enrolling = pair.ring(woman, request=CallRequest(new_call_id(), Purpose.ENROL, "계좌 7", vouched=True))
        verifying = pair.ring(woman, request=CallRequest(new_call_id(), account="계좌 7"))
        run_calls(backend, [enrolling, verifying])
        assert (enrolling.outcome.result, verifying.outcome.result) == ("enrolled", "verified")
        assert CONSENT in backend.store.voices.consent("계좌 7").wording
    said = [action.text for _, action in (*enrolling.transcript, *verifying.transcript) if isinstance(action, Play)]
    assert len(said) > 26 and not any(letter.isascii() and letter.isalpha() for text in said for letter in text)


async def test_the_server_takes_both_from_its_configuration(tmp_path, folder, pair):
    prompts, front_end = PromptSet.load(folder), {"vosk": vosk_folder(), "vosk_words": STAND_INS}
    async with StandInPbx(PromptDetector(prompts)) as pbx:
        tables = {"call": CALLS, "policy": {"min_digits": 4}, "prompts": {"folder": folder}, "verifier": front_end}
        set_up(path := write_config(tmp_path / "dopline.toml", [pbx.ami.settings], **tables))
        with open_store(config := read_config(path)) as store:
            Pair(pair.speakers[:1], pair.line).enrol(Backend(korean_verifier(STAND_INS), store, config.call, prompts))
        async with served(path) as server:
            await server.started()
            pbx.port = server.port
            assert (await pbx.call(pair.ring(pair.speakers[0]))).result == "verified"
