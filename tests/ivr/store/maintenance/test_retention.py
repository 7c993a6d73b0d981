"""What is kept, and for how long."""

import pytest
from sqlalchemy import text

from ivr.store import StoreError
from verifier.errors import InputError


def test_audio_is_kept_only_when_asked_and_only_for_its_days(bench, store):
    bench.enrol("1")
    bench.call("default", "1", audio=[bench.take("5")])
    with bench.open(audio_days=2) as keeping:
        bench.call("kept", "1", keeping, audio=[bench.take("5")])
        bench.call("unknown", "2", keeping, audio=[bench.take("5")])
    assert [len(store.calls.audio(call)) for call in ("default", "kept", "unknown")] == [0, 1, 0]
    bench.live(2)
    with store.database.reading() as connection:
        assert connection.scalar(text("SELECT count(*) FROM call_audio")) == 0
    assert store.calls.get("kept").details


def test_a_held_enrolment_is_dropped_after_30_days(bench, store):
    store.held.hold("1", bench.voice("1"), "watchlisted")
    bench.live(30)
    assert store.held.all() == []


def test_fingerprints_come_from_the_enrolment_and_that_accounts_recent_calls(bench, store):
    for account in "12":
        bench.enrol(account)
        bench.call(f"call-{account}", account, fingerprints=account.encode() + bytes(400))
    assert store.calls.fingerprints("1")[::401] == b"01"
    bench.live(30)
    assert store.calls.fingerprints("1")[::401] == b"0"


def test_a_watched_voice_outlives_its_call_and_every_server_knows_it(bench, store):
    bench.enrol("1")
    bench.call("fraud", "1")
    bench.call("nameless", "2")
    bench.call("short", "1", digits=3)
    with bench.open() as other:
        assert other.watched_voices.current(bench.model).evidence == {}
        assert store.watchlist.mark("fraud", "fraud")
        assert not store.watchlist.mark("nameless", "fraud")
        assert not store.watchlist.mark("short", "fraud")
        assert [call.label for call in store.browse.calls().items] == ["fraud"] * 3
        bench.live(31)
        assert list(other.watched_voices.current(bench.model).evidence) == ["fraud"]
        store.watchlist.remove("fraud")
        assert other.watched_voices.current(bench.model).evidence == {}
    with pytest.raises(InputError, match="no call"):
        store.watchlist.mark("fraud", "fraud")


def test_a_voice_watched_under_another_model_is_listed_but_not_scored(bench, store, caplog):
    bench.enrol("1")
    bench.call("fraud", "1")
    store.watchlist.mark("fraud", "fraud")
    bench.model.model_id = "tally-2"
    assert store.watched_voices.current(bench.model).evidence == {}
    assert [entry.is_active("tally-2") for entry in store.watchlist.all()] == [False]
    assert "1 of the watchlist's 1 voices are not watched for" in caplog.text


@pytest.mark.parametrize("statement", ["DELETE FROM audit", "UPDATE audit SET actor = 'nobody'"])
def test_the_database_refuses_to_change_the_audit_trail(bench, store, statement):
    bench.enrol("1")
    with pytest.raises(StoreError, match="append-only"), store.database.writing() as connection:
        connection.execute(text(statement))
    assert [entry.actor for entry in store.audit.entries()] == ["server"]
