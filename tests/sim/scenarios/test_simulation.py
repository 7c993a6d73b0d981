import numpy as np
import pytest

from sim.callers.lines import LINES
from sim.callers.population import Population
from sim.callers.speakers import SYNTHETIC_WORDS, Repertoire
from sim.scenarios.adaptation import compare_adaptation
from sim.scenarios.simulation import Simulation
from tests.whole_calls import speakers_in
from verifier.audio import from_pcm


@pytest.mark.parametrize("line", ["clean", "noisy"])
def test_real_callers_are_verified_and_impostors_are_not(corpus, verifier, line):
    summary = Simulation(Population(speakers_in(corpus / "dev" / "words.csv"), LINES[line]), calls=44).run(verifier)
    assert summary["genuine"]["calls"] == summary["impostor"]["calls"] == 22
    assert summary["genuine"]["verified"] >= 18
    assert summary["impostor"]["verified"] <= 1
    assert summary["digits_median"] <= 8


def test_a_seed_repeats_a_run_however_many_calls_overlap(verifier):
    population = Population(speakers_in(SYNTHETIC_WORDS), LINES["lossy"], echo=True)
    first, second = (Simulation(population, calls=6, seed=5).run(verifier, concurrent=4) for _ in range(2))
    assert first["peak_concurrent"] == 4
    assert first | {"verdict_ms_p99": 0} == second | {"verdict_ms_p99": 0}


def test_without_reuse_callers_stop_when_out_of_words(verifier):
    summary = Simulation(Population(speakers_in(SYNTHETIC_WORDS), LINES["clean"]), calls=100, reuse=False).run(verifier)
    assert 2 <= summary["genuine"]["calls"] + summary["impostor"]["calls"] <= 10  # there are 60 words


def test_noise_runs_through_the_whole_call():
    speaker, rng = speakers_in(SYNTHETIC_WORDS)[0], np.random.default_rng(0)
    caller = Population([speaker], LINES["noisy"]).caller(speaker, speaker, Repertoire(speaker.test, rng), rng)
    assert min(from_pcm(caller.exchange(b"")[0]).std() for _ in range(500)) > speaker.level / 100


def test_adaptation_helps_holders_and_impostors_cannot_drag_a_voiceprint(corpus, verifier):
    summary = compare_adaptation(Population(speakers_in(corpus / "dev" / "words.csv")[::6], LINES["noisy"]), verifier)
    fixed, adapted = summary["fixed"], summary["adapted"]
    assert adapted["genuine"]["calls"] == fixed["genuine"]["calls"] > 8
    assert adapted["genuine"]["mean_score"] > fixed["genuine"]["mean_score"]
    assert adapted["genuine"]["verified"] >= fixed["genuine"]["verified"] - 1
    assert adapted["impostor"]["verified"] <= fixed["impostor"]["verified"] + 1
    assert adapted["voiceprints_moved_by_impostors"] == 0
