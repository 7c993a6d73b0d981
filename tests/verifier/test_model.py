import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sim.callers.speakers import SYNTHETIC_WORDS
from tests.whole_calls import speakers_in
from verifier.calibration import Floor, LeastLikeness, WatchlistCalibration
from verifier.decision import OperatingPoint
from verifier.engine import Verifier
from verifier.errors import InputError
from verifier.fraud.lineup import line_up
from verifier.model import (
    SHIPPED_MODEL,
    Thresholds,
    model_files,
    read_model,
    read_thresholds,
    write_recogniser,
    write_system,
    write_thresholds,
)

# What 0.2.0 gave for the files that it and 0.1.0 shipped: the id; the holder's and an impostor's score, against a
# voiceprint and in a line-up; and the thresholds for RATES.
RELEASED = {
    "dop": ("dop-fd942ee2b6d38fa1", (34.96, -22.69), (24.32, -13.95), (1.096, 4.296, 10.696)),
    "hasas": ("hasas-abb3989200144573", (11.22, -8.75), (6.68, -3.09), (3.157, 5.578, 10.696)),
    "gmm": ("gmm-88506ef6d77318dc", (14.58, -5.71), (9.74, -3.29), (2.379, 4.760, 10.696)),
    "smm": ("smm-13c02a2c7558fce5", (18.27, -5.13), (10.29, -4.52), (2.294, 4.951, 10.696)),
}
RATES = (0.01, 0.001, 0.00001)
OTHER_THRESHOLDS = Thresholds(Floor(0.1, 4), WatchlistCalibration((1, 2, 3, 4), 1, -2), LeastLikeness(-7))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODEL, tmp_path / "model")


def rewrite_manifest(folder, change):
    manifest = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(change(manifest)))


@pytest.mark.parametrize("system", RELEASED)
def test_a_folder_from_an_earlier_release_keeps_its_id_and_decides_as_it_did(folder, system):
    rewrite_manifest(folder, lambda now: {key: now[key] for key in ("format", "aliases", "acoustic", "id")})
    verifier, people = Verifier.load(folder, system), speakers_in(SYNTHETIC_WORDS)

    def measured(takes):
        return verifier.measure([verifier.hear(take.samples, take.digits) for take in takes[::5]])

    model_id, scores, in_line_up, thresholds = RELEASED[system]
    calls, model = [measured(each.test) for each in people], verifier.model
    assert model.id == model_id == read_model(SHIPPED_MODEL, system).id
    assert model.least_likeness == read_thresholds(SHIPPED_MODEL, system).least_likeness
    assert_allclose(verifier.scores([verifier.enrol(people[0].enrol)], calls)[0], scores, atol=0.05)
    assert_allclose(line_up(verifier, calls).scores(measured(people[0].enrol)), in_line_up, atol=0.05)
    assert_allclose([model.calibration.threshold(OperatingPoint(rate)) for rate in RATES], thresholds, atol=1e-3)
    assert (model.watchlist.threshold(0.001), model.watchlist.usual_quartile) == pytest.approx((4.208, -4), abs=1e-3)


def test_a_folder_from_the_first_release_opens_without_an_id_for_its_recogniser(verifier, folder):
    rewrite_manifest(folder, lambda now: {key: now[key] for key in ("format", "aliases", "acoustic")})
    model = verifier.model
    write_system(folder, "dop", model.system, model.calibration, OTHER_THRESHOLDS)
    digest = json.loads((folder / "model.json").read_bytes())["acoustic"]
    assert np.load(folder / "dop.npz")["recogniser"] == digest == Verifier.load(folder).model.recogniser.acoustic.id


def test_thresholds_are_read_from_the_folder_and_leave_the_id_alone(verifier, folder):
    floor, watchlist = {"zero_at_rate": 0.1, "per_decade": 4}, {"weights": [1, 2, 3, 4], "below_bound": 1}
    stated = {
        "dop": {"floor": floor, "watchlist": watchlist | {"usual_quartile": -2}, "least_likeness": {"digits": -7}}
    }
    rewrite_manifest(folder, lambda now: now | {"systems": stated})
    model = read_model(folder, "dop")
    assert model.id == verifier.model_id
    assert Thresholds(model.calibration.floor, model.watchlist, model.least_likeness) == OTHER_THRESHOLDS
    assert model.calibration.threshold(OperatingPoint(0.001)) == pytest.approx(8)


def test_training_one_system_keeps_the_thresholds_of_the_others(verifier, folder):
    write_thresholds(folder, "gmm", OTHER_THRESHOLDS)
    model = verifier.model
    thresholds = replace(OTHER_THRESHOLDS, floor=Floor(0.05, 3))
    write_recogniser(folder, model.recogniser)
    write_system(folder, "dop", model.system, model.calibration, thresholds)
    assert read_thresholds(folder, "gmm") == OTHER_THRESHOLDS
    assert read_thresholds(folder, "dop") == thresholds


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("floor", "per_decade", math.nan),
        ("floor", "zero_at_rate", 0),
        ("floor", "per_decade", "3"),
        ("floor", "unknown", 1),
        ("watchlist", "weights", [1, 2]),
        ("watchlist", "below_bound", None),
        ("least_likeness", "digits", -math.inf),
    ],
)
def test_damaged_thresholds_are_refused(folder, part, key, value):
    def damage(manifest):
        manifest["systems"]["dop"][part][key] = value
        return manifest

    write_thresholds(folder, "dop", OTHER_THRESHOLDS)
    rewrite_manifest(folder, damage)
    with pytest.raises(InputError, match=r"model\.json: the thresholds of 'dop' are damaged"):
        read_model(folder, "dop")


@pytest.mark.parametrize("name", [path.name for path in model_files(SHIPPED_MODEL, "dop")])
@pytest.mark.parametrize("keep", [None, 0, 30], ids=["missing", "empty", "cut short"])
def test_a_damaged_model_is_named(folder, tmp_path, name, keep):
    if keep is None:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes((folder / name).read_bytes()[:keep])
    with pytest.raises(InputError, match=tmp_path.name):
        Verifier.load(folder)
