"""A backup written by release 0.1.0. Every later release must pass this with it unchanged."""

import pytest

from ivr.results import Purpose
from ivr.store import LoginRefused, Role, Store
from ivr.store.connection import sqlite_url
from ivr.store.maintenance.backups import restore
from tests.ivr.store.first_release import PUBLIC_KEY, WRITTEN_AT
from tests.ivr.store.released_backup import BACKUP, CHALLENGE, LOGIN, PASSWORD, TOKEN
from verifier.decision import OperatingPoint
from verifier.fraud.replay import REUSED, reuse_score, word_spectrograms


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_it_restores_whole(request, tmp_path, verifier, into):
    url = sqlite_url(tmp_path / "new.db") if into == "sqlite" else request.getfixturevalue("postgres").new_database()
    restore(BACKUP, url, PUBLIC_KEY, "operator")
    with Store(url, PUBLIC_KEY, clock=lambda: WRITTEN_AT + 1, create=False) as store:
        answers = [verifier.hear(take.samples, take.digits) for take in store.voices.speech("1001")[0]]
        assert verifier.score(store.voices.load("1001", verifier).voiceprint, verifier.measure(answers)) > 0
        assert reuse_score(word_spectrograms(answers), store.calls.fingerprints("1001")) > 3 * REUSED
        assert store.policies.for_attempt("1001", "", OperatingPoint()).point == OperatingPoint(0.0001, 8, 16)
        assert [change.name for change in store.policies.history()] == ["transfer"]
        assert store.score_file.trials()["scores"].tolist() == [0, 1, 2]
        fit = store.local_model.read("a model")
        assert ([member.name for member in fit.members], fit.shift) == (["1001"], 0.5)
        assert store.challenges.take(CHALLENGE, Purpose.VERIFY) == ("1001", {"prompts": ["047193"]})
        assert store.tokens.find(TOKEN).role is Role.APPLICATION
        assert store.logins.find(LOGIN).user.role is Role.ADMINISTRATOR
        assert store.logins.open("admin", PASSWORD, "192.0.2.2")
        with pytest.raises(LoginRefused, match="too many"):
            store.logins.open("guessed", PASSWORD, "192.0.2.2")
