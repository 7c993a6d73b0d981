"""What the engine expects of every system."""

import numpy as np
import pytest

from verifier.model import SHIPPED_MODEL, read_model
from verifier.systems.base import NO_EVIDENCE
from verifier.systems.mixtures.system import size_for
from verifier.types import Evidence, Voiceprint


@pytest.fixture(scope="module", params=["hasas", "gmm", "smm"])
def system(request):
    return read_model(SHIPPED_MODEL, request.param).system


@pytest.fixture(scope="module")
def voiceprints(system, voices):
    stored = {name: Voiceprint("m", system.enrol([enrolment])).to_bytes() for name, (enrolment, _) in voices.items()}
    return {name: Voiceprint.from_bytes(data).arrays for name, data in stored.items()}


@pytest.fixture(scope="module")
def calls(system, voices):
    measured = {name: Evidence("m", system.measure([system.observe(*call)])) for name, (_, call) in voices.items()}
    return {name: Evidence.from_bytes(evidence.to_bytes()).arrays for name, evidence in measured.items()}


def test_one_threshold_parts_holders_from_impostors(system, voiceprints, calls):
    scores = np.array(
        [[system.score(voiceprint, call) for call in calls.values()] for voiceprint in voiceprints.values()]
    )
    assert scores.diagonal().min() > scores[~np.eye(len(scores), dtype=bool)].max()


def test_adaptation_helps_but_never_outweighs_the_enrolment(system, voiceprints, calls):
    before = voiceprints["m"]
    assert system.score(system.adapt(before, calls["m"]), calls["m"]) > system.score(before, calls["m"])
    history = [before]
    for _ in range(40):
        history.append(system.adapt(history[-1], calls["f"]))
    assert system.score(history[-1], calls["f"]) == pytest.approx(system.score(history[20], calls["f"]), rel=0.05)
    assert system.score(history[-1], calls["m"]) > 0.6 * system.score(before, calls["m"])
    others = [call for name, call in calls.items() if name not in ("m", "f")]
    assert all(system.score(history[-1], calls["m"]) > system.score(history[-1], call) for call in others)


def test_a_voiceprint_from_one_call_knows_that_voice_again(system, voices, calls):
    voiceprint = system.voiceprint_from(calls["m"])
    scores = {name: system.score(voiceprint, system.measure([system.observe(*own[0])])) for name, own in voices.items()}
    assert max(scores, key=scores.get) == "m"


def test_frame_scores_cover_the_words_of_each_turn(system, voiceprints, voices):
    turns = [voices["m"][1], voices["f"][1]]
    own, other = system.frame_scores(voiceprints["m"], [system.observe(*turn) for turn in turns])
    assert [len(own), len(other)] == [(states >= 0).sum() for _, states in turns]
    assert own.mean() > 0 > other.mean()


@pytest.mark.parametrize("frames", [0, 1, 100])
def test_an_attempt_without_speech_fails(system, voiceprints, frames):
    observation = system.observe(np.zeros(80 * frames, np.float32), np.full(frames, -1, np.int32))
    assert system.score(voiceprints["m"], system.measure([observation])) == NO_EVIDENCE
    assert len(system.frame_scores(voiceprints["m"], [observation])[0]) == 0


@pytest.mark.parametrize("name", ["gmm", "smm"])
def test_the_model_grows_with_the_enrolment(name, voices):
    system, (samples, states) = read_model(SHIPPED_MODEL, name).system, voices["f"][0]
    short, long = [(samples[: 80 * 400], states[:400])], [(samples, states)] * 3
    assert [len(system.enrol(takes)["counts"]) for takes in (short, long)] == [64, 512]
    assert [size_for(100 * seconds) for seconds in (3, 10, 30, 40, 600)] == [64, 128, 256, 512, 512]
