"""`dopline adapt`, on real callers made unlike any in training: all ring over one trunk that whines at 1,500 Hz."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile

import numpy as np
import pytest
from sqlalchemy import select, update

from dopline import Installation, Take
from dopline.cli import main
from ivr.admin.doctor import examine
from ivr.admin.setup import open_store
from ivr.jobs.enrolment import new_voice
from ivr.store import Consent, StoreError, local_model
from ivr.store.schema import local_models
from ivr.store.voices import voiceprint_from_usable
from tests.whole_calls import speakers_in
from verifier.decision import OperatingPoint
from verifier.local_cohort import LocalCohort, localised

ENROLLED = 8


def foreign(takes):
    def whining(samples):
        return np.float32(
            0.3 * samples / abs(samples).max() + 0.02 * np.sin(np.arange(len(samples)) * 2 * np.pi * 3 / 16)
        )

    return [Take(whining(take.samples), take.digits) for take in takes]


def enrol(installation, speaker):
    voice, _ = new_voice(installation.verifier, speaker.enrol, Consent("", "test", datetime.now(UTC)))
    installation.store.voices.enrol(speaker.name, voice)


def adapt(folder, *options):
    return main(["adapt", "-c", str(folder / "dopline.toml"), "--json", *options])


@pytest.fixture(scope="module")
def men(corpus):
    speakers = [each for each in speakers_in(corpus / "dev" / "words.csv") if each.name.startswith("m")]
    speakers.sort(key=lambda each: -len(each.enrol))
    return [replace(each, enrol=foreign(each.enrol), test=foreign(each.test)) for each in speakers]


@pytest.fixture(scope="module")
def adapted(men, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    with Installation.create(folder) as installation:
        for speaker in men[:ENROLLED]:
            enrol(installation, speaker)
    assert adapt(folder) == 0
    return folder


@pytest.fixture
def installation(adapted, tmp_path, monkeypatch):
    monkeypatch.setattr(local_model, "REFRESH_INTERVAL", 0)
    shutil.copytree(adapted, tmp_path, dirs_exist_ok=True)
    with Installation(tmp_path / "dopline.toml") as installation:
        yield installation


def attempts(verifier, speaker):
    answers = [verifier.hear(take.samples, take.digits) for take in speaker.test]
    return [verifier.measure(answers[first::6][:9]) for first in range(6)]


def test_strangers_pass_less_often_and_holders_still_do(installation, men, verifier):
    voiceprints = {each.name: installation.store.voices.load(each.name, verifier).voiceprint for each in men[:ENROLLED]}
    calls = {each.name: attempts(verifier, each) for each in men}
    threshold, passed = verifier.model.calibration.threshold(OperatingPoint()), []
    for model in (verifier, installation.store.local_model.apply(verifier)):
        holders = [model.score(own, call) for name, own in voiceprints.items() for call in calls[name]]
        strangers = [
            model.score(v, call) for v in voiceprints.values() for s in men[ENROLLED:] for call in calls[s.name]
        ]
        passed.append((np.mean(np.array(holders) >= threshold), np.mean(np.array(strangers) >= threshold)))
    (_, strangers_before), (holders_after, strangers_after) = passed
    assert strangers_before > 0.03 and strangers_after < strangers_before / 5 and holders_after > 0.75, passed


def test_a_second_run_finds_nothing_better_and_changes_nothing(installation, tmp_path, capsys, closed_port):
    config = tmp_path / "dopline.toml"
    config.write_text(config.read_text().replace("# port = 5038", f"port = {closed_port}"))
    assert adapt(tmp_path) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["callers"], summary["better"], summary["switched"]) == (ENROLLED, False, False)
    assert [entry.action for entry in installation.store.audit.entries()].count("model-adapted") == 1
    *_, finding = takewhile(lambda each: each.check != "prompts", examine(config))
    assert finding.detail == f"the model is adapted to {ENROLLED} of its callers"


def test_nobody_is_scored_against_their_own_voice_under_any_account(installation, men, verifier):
    own, *others = (installation.store.voices.load(each.name, verifier).voiceprint for each in men[:ENROLLED])
    second_account, call = voiceprint_from_usable(verifier, men[0].test), attempts(verifier, men[0])[0]
    scores = [localised(verifier, LocalCohort(v), 0).score(own, call) for v in (others, [own, second_account, *others])]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_another_server_follows_erasures_and_an_undo(installation, men, verifier, tmp_path):
    with open_store(installation.config) as store:

        def cohort_size():
            used = store.local_model.apply(verifier)
            return 0 if used is verifier else used.model.system.cohort.size

        assert cohort_size() == ENROLLED
        installation.store.accounts.erase(men[0].name)
        assert cohort_size() == ENROLLED - 1
        enrol(installation, men[-1])
        assert cohort_size() == ENROLLED
        assert adapt(tmp_path, "--undo") == 0
        assert cohort_size() == 0


def test_with_too_few_accounts_left_the_trained_model_returns(installation, men, verifier, tmp_path, capsys):
    for speaker in men[:3]:
        installation.store.accounts.erase(speaker.name)
    assert installation.store.local_model.apply(verifier) is verifier
    assert adapt(tmp_path) == 2
    assert "needs 6 enrolled accounts or more, and there are 5" in capsys.readouterr().err


def test_the_record_holds_no_voice_and_cannot_be_altered(installation, verifier):
    store = installation.store
    with store.database.writing() as connection:
        record = json.loads(connection.scalar(select(local_models.c.record)))
        assert set(record.pop("members")) == {account.id for account in store.accounts.all()}
        assert list(record) == ["shift"] and isinstance(record["shift"], float)
        connection.execute(update(local_models).values(record=json.dumps({"members": [], "shift": -99})))
    with pytest.raises(StoreError, match="damaged or altered"):
        store.local_model.apply(verifier)
