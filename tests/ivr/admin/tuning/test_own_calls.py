import time

import pytest

from ivr.admin.tuning import own_calls
from ivr.admin.tuning.own_calls import study_own_calls
from ivr.admin.tuning.study import load_scores, study_file
from ivr.admin.tuning.tuner import Tuner
from ivr.store import CallRecord, Policy, Store
from tests.whole_calls import enrolled, speakers_in
from verifier.decision import OperatingPoint
from verifier.errors import InputError

DEFAULT, STRICT = OperatingPoint(), OperatingPoint(0.00001)


@pytest.fixture
def harness(verifier, corpus):
    with enrolled(verifier, speakers_in(corpus / "dev" / "words.csv")[:5]) as harness:
        yield harness


def ring(harness, speaker, holder=None, seed=0):
    caller = harness.caller(speaker, holder, line="mobile", seed=seed)
    harness.ring(caller)
    return caller.outcome


def settled(tuner):
    tuner.latest()
    while tuner.updating:
        time.sleep(0.01)
    assert not tuner.problem
    return tuner.latest()


def test_the_changes_that_it_foresees_are_those_that_come(harness, verifier):
    store, pairs = harness.backend.store, [(s, h) for s in harness.speakers for h in (s, harness.speakers[0])]
    before = [ring(harness, *pair, seed) for seed, pair in enumerate(pairs)]
    study = study_own_calls(store, verifier)
    assert study.changes(DEFAULT) == []
    assert study.estimate(DEFAULT).digits.value == pytest.approx(sum(call.digits for call in before) / len(before))
    scores = sorted(call.score for call in before if call.result == "verified")
    assert scores[0] < study.threshold(STRICT) < scores[-1]
    foreseen = {change.call_id: change.would_be for change in study.changes(STRICT)}
    store.policies.apply(Policy("default", STRICT))
    after = [ring(harness, *pair, seed) for seed, pair in enumerate(pairs)]
    came = {
        old.call_id
        for old, new in zip(before, after, strict=True)
        if (old.result, old.digits) != (new.result, new.digits)
    }
    assert came == set(foreseen) != set()


def test_marks_and_erasure_reach_the_figures(harness, verifier):
    store, (first, second, *_) = harness.backend.store, harness.speakers
    tuner = Tuner(store, lambda: verifier)
    empty = settled(tuner).estimate(DEFAULT)
    assert (empty.false_accepts, empty.false_rejects, empty.digits, empty.enough_data) == (None, None, None, False)
    accepted = [ring(harness, speaker).result for speaker in harness.speakers].count("verified")
    refused = [ring(harness, second, first, seed) for seed in range(4)]
    assert {call.reason for call in refused} == {"voice-differs"}
    tuner.refresh()
    study = settled(tuner)
    estimate = study.estimate(DEFAULT)
    # A refused call is not used as an impostor's against other accounts: one of those is its own.
    assert (study.genuine_count, study.impostor_count) == (accepted, 4 * accepted)
    assert (estimate.false_accepts.value, estimate.false_rejects.value) == (0, 0)
    assert estimate.turned_away.value == pytest.approx(1 - accepted / 9)
    assert ["Too little data" in note for note in estimate.notes] == [True, True, False, False]
    assert "understate false rejects" in estimate.notes[2]
    assert [(concern.account, concern.kind) for concern in tuner.concerns()] == [("1001", "often-rejected")]

    store.watchlist.mark(refused[0].call_id, "genuine")
    store.watchlist.mark(refused[1].call_id, "fraud")
    marked = settled(tuner).estimate(DEFAULT)
    assert marked.false_rejects.value == pytest.approx(1 / (accepted + 1))
    assert (marked.frauds_accepted.value, marked.frauds_accepted.count, marked.turned_away.count) == (0, 1, 8)

    assert study.changes(STRICT)
    for account in store.accounts.all():
        store.accounts.erase(account.name)
    assert study.changes(STRICT) == tuner.known_concerns() == []


def test_a_sample_of_unmarked_calls_stands_for_all_of_them(harness, verifier, monkeypatch):
    store = harness.backend.store
    monkeypatch.setitem(own_calls._MOST_CALLS, None, 6)
    for number in range(21):
        reason, score = ("voice-matched", 9) if 0 < number < 20 else ("voice-differs", -9)
        model = verifier.model_id if number < 20 else "another"
        details = {"source": "call", "model": model, "digits": 6, "score": score}
        store.calls.record(CallRecord(str(number), "1001", "verify", "shadow", reason, details))
    store.watchlist.mark("0", "genuine")
    rejects = study_own_calls(store, verifier).estimate(DEFAULT).false_rejects
    assert (rejects.value, rejects.count) == (pytest.approx(1 / (1 + 5 * 20 / 6)), 6)


def test_a_scores_file_is_studied_and_its_names_are_not_kept(tmp_path, verifier):
    rows = [f"Holder{n},Holder{n},0 1 2 3 4 5,{'' if n == 0 else 3 if n < 5 else 12}" for n in range(50)]
    rows += [f"Holder{a},Holder{b},012345,{12 if b == a + 1 else -9}" for a in range(50) for b in range(50) if a != b]
    (path := tmp_path / "scores.csv").write_text("\n".join(["account,speaker,digits,score", *rows]))
    with Store.scratch(tmp_path) as store:
        assert load_scores(store, path) == 2500
        study = study_file(store, verifier.model.calibration)
        for text, cause in (("label,score\ntarget,1", "both"), ("label,score\ntarget,1\nimpostor,1e99", "line 3")):
            path.write_text(text)
            with pytest.raises(InputError, match=cause):
                load_scores(store, path)
        assert len(store.score_file.trials()["scores"]) == 2500
    assert b"Holder" not in (tmp_path / "scratch.db").read_bytes()
    lenient, strict = study.estimate(OperatingPoint(0.05)), study.estimate(STRICT)
    assert (lenient.false_rejects.value, strict.false_rejects.value) == pytest.approx((1 / 50, 5 / 50))
    assert lenient.false_accepts.value == pytest.approx(49 / 2450)
    assert (lenient.enough_data, lenient.notes, strict.enough_data) == (True, [], False)
    assert (strict.false_rejects.low, strict.digits.value) == pytest.approx((lenient.false_rejects.low, 6 + 24 / 50))
    picture = study.picture
    assert (sum(picture.genuine), sum(picture.impostor), sum(picture.unmarked)) == pytest.approx((1, 1, 0))
    assert (pytest.approx(0.02), pytest.approx(0.02)) in picture.det
