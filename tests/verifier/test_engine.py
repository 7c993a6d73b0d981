import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.decision import Decision, OperatingPoint
from verifier.errors import InputError
from verifier.model import SHIPPED_MODEL, model_files
from verifier.types import Evidence, Take, Voiceprint


@pytest.fixture(scope="module", params=["synthetic", "real"])
def people(request):
    if request.param == "synthetic":
        return dict(zip(("holder", "impostor"), speakers_in(SYNTHETIC_WORDS), strict=True))
    real = {each.name: each for each in speakers_in(request.getfixturevalue("corpus") / "dev" / "words.csv")}
    return {"holder": real["m10"], "impostor": real["m15"]}


@pytest.fixture(scope="module")
def voiceprint(verifier, people):
    return verifier.enrol(people["holder"].enrol)


@pytest.fixture(scope="module")
def answers(verifier, people):
    return lambda speaker: [verifier.hear(take.samples, take.digits) for take in people[speaker].test[:6]]


def test_digits_heard_one_by_one_score_as_they_do_together(verifier, voiceprint, people, answers):
    takes = people["holder"].test[:6]
    together = verifier.hear(np.concatenate([take.samples for take in takes]), "".join(take.digits for take in takes))
    apart = verifier.score(voiceprint, verifier.measure(answers("holder")))
    assert verifier.decide(apart, 6, OperatingPoint()) is Decision.ACCEPT
    assert verifier.score(voiceprint, verifier.measure([together])) == pytest.approx(apart, abs=2)


def test_frames_and_digits_favour_the_holder(verifier, voiceprint, answers):
    def frame_scores(heard):
        scores = verifier.model.system.frame_scores(voiceprint.arrays, [answer.observation for answer in heard])
        assert [len(each) for each in scores] == [(answer.states >= 0).sum() for answer in heard]
        return np.concatenate(scores)

    own, other = answers("holder"), answers("impostor")
    assert frame_scores(own).mean() > 0 > frame_scores(other).mean()
    assert np.mean(verifier.digit_scores(voiceprint, own)) > 0 > np.mean(verifier.digit_scores(voiceprint, other))


def test_stored_forms_are_small_and_score_the_same_in_any_thread(verifier, voiceprint, answers):
    evidence = verifier.measure(answers("holder"))
    stored = Voiceprint.from_bytes(voiceprint.to_bytes()), Evidence.from_bytes(evidence.to_bytes())
    with ThreadPoolExecutor(4) as pool:
        scores = set(pool.map(lambda _: verifier.score(stored[0], verifier.measure(answers("holder"))), range(8)))
    assert scores == {verifier.score(*stored)} == {verifier.score(voiceprint, evidence)}
    assert len(voiceprint.to_bytes()) < 32_000
    assert sum(path.stat().st_size for path in model_files(SHIPPED_MODEL, "dop")) < 5e6


def test_an_enrolment_that_lacks_digits_is_finite_and_admits_nobody_on_them(verifier, people):
    partial = verifier.enrol([take for take in people["holder"].enrol if take.digits in "01234"])
    for speaker in ("holder", "impostor"):
        others = [take for take in people[speaker].test if take.digits in "56789"][:6]
        score = verifier.score(partial, verifier.measure([verifier.hear(take.samples, take.digits) for take in others]))
        assert -math.inf < score < 0


def test_no_number_of_adaptations_outweighs_the_enrolment(verifier, voiceprint, people, answers):
    other, moved = verifier.measure(answers("impostor")), voiceprint
    for _ in range(200):
        moved = verifier.adapt_to(moved, other)
    assert np.array_equal(moved.arrays["sums"], voiceprint.arrays["sums"])
    assert (moved.arrays["adapted_counts"] <= 0.51 * (voiceprint.arrays["counts"] + 6)).all()
    assert verifier.score(moved, other) > verifier.score(voiceprint, other)
    assert verifier.decide(verifier.score(moved, verifier.measure(answers("holder"))), 6, OperatingPoint()) == "accept"


def test_unusable_enrolments_are_explained(verifier, people):
    takes = people["holder"].enrol
    with pytest.raises(InputError, match="too few"):
        verifier.enrol(takes[:5])
    with pytest.raises(InputError, match=r"take 3 .* silent"):
        verifier.enrol([*takes[:2], Take(np.zeros(8000, np.float32), "1"), *takes[2:]])
    with pytest.raises(InputError, match=r"take 1 .* should hold 1 2 3 4"):
        verifier.enrol([Take(takes[0].samples, "1234"), *takes])


def test_another_models_voiceprint_and_one_that_is_not_finite_are_refused(verifier, voiceprint, answers):
    with pytest.raises(InputError, match="from model old"):
        verifier.score(Voiceprint("old", voiceprint.arrays), verifier.measure(answers("holder")))
    with pytest.raises(InputError, match="not finite"):
        Voiceprint(verifier.model_id, {"sums": np.array([np.nan])})


@given(st.floats(), st.integers(0, 30), st.floats(1e-5, 0.1), st.integers(4, 24), st.integers(4, 24))
def test_decisions_keep_to_the_policy(verifier, score, digits, rate, one, other):
    point = OperatingPoint(rate, *sorted((one, other)))
    decision = verifier.decide(score, digits, point)
    if decision is Decision.ACCEPT:
        assert math.isfinite(score) and digits >= point.min_digits
        assert verifier.decide(score, digits, OperatingPoint(0.1, point.min_digits, point.max_digits)) is decision
    else:
        assert not verifier.is_confident(score, digits, point)
    assert decision is not Decision.UNSURE or digits < point.max_digits


def test_many_pairs_at_once_score_as_they_do_one_by_one(verifier, voiceprint, answers):
    attempts = [
        verifier.measure(answers(name)[:digits]) for name, digits in (("holder", 6), ("impostor", 4), ("holder", 1))
    ]
    voiceprints = [voiceprint, verifier.voiceprint_from(attempts[1])]
    one_by_one = [[verifier.score(each, attempt) for attempt in attempts] for each in voiceprints]
    np.testing.assert_allclose(verifier.scores(voiceprints, attempts), one_by_one, atol=1e-3)
    assert verifier.scores([], attempts).shape == (0, 3)


def test_a_prompt_without_digits_is_refused_and_never_matched(verifier, people):
    with pytest.raises(InputError, match="not a list of digits"):
        verifier.hear(people["holder"].test[0].samples, "seven")


def test_spaces_between_digits_do_not_count_as_digits(verifier, voiceprint, people):
    takes = people["holder"].test[:6]
    spaced = Take(np.concatenate([take.samples for take in takes]), " ".join(take.digits for take in takes))
    with pytest.raises(InputError, match="6 digits are too few"):
        verifier.enrol([spaced])
    assert verifier.adapt(voiceprint, [spaced]).arrays["adapted_counts"].any()


def test_a_shared_odd_microphone_neither_admits_strangers_nor_shuts_out_the_holder(verifier, dev_words):
    def ringing(takes):
        return [Take(signal.lfilter([0.5], [1, *[0] * 8, 0.7], t.samples).astype(np.float32), t.digits) for t in takes]

    def decision(enrolled, speaker):
        heard = [verifier.hear(take.samples, take.digits) for take in ringing(dev_words[speaker]["test"][:12])]
        return verifier.decide(verifier.score(enrolled, verifier.measure(heard)), 12, OperatingPoint())

    voiceprint = verifier.enrol(dev_words["m10"]["enrol"])
    through_it = verifier.enrol(ringing(dev_words["m10"]["enrol"]))
    assert {decision(through_it, f"m{number}") for number in range(11, 22)} == {"reject"}
    assert decision(through_it, "m10") == decision(voiceprint, "m10") == "accept"
