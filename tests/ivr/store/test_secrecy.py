import stat

import numpy as np
import pytest

from ivr.store import StoreError
from ivr.store.keys import Key
from tests.attempts import succeed
from verifier.audio import to_pcm
from verifier.errors import InputError

ACCOUNT = "4929-1111-2222"
DAY = 86400
pytestmark = pytest.mark.parametrize("bench", ["sqlite"], indirect=True)  # these look inside its files


def test_the_files_hold_nothing_in_the_clear_and_are_private(bench, store):
    bench.adapt(bench.enrol(ACCOUNT, "047"), "5")
    code = store.codes.issue(ACCOUNT).digits
    bench.call("call-1", ACCOUNT)
    with bench.open(audio_days=1) as keeping:
        bench.call("call-3", ACCOUNT, keeping, audio=[bench.take("6")], failed_guesses=1, caller_id="5550123987")
    store.held.hold(ACCOUNT, bench.voice("7"), "voice-differs")
    store.watchlist.mark("call-1", "fraud")
    bench.call("call-2", "mistyped-4929")
    speech = [to_pcm(bench.take(digits).samples)[100:116] for digits in ("047", "5", "6", "7")]
    texts = [ACCOUNT, "mistyped", code, bench.consent.wording, '"heard"', "data_offsets", "5550123987"]
    on_disk = bench.bytes_on_disk()
    assert b"voice-matched" in on_disk
    assert [secret for secret in [*speech, *map(str.encode, texts)] if secret in on_disk] == []
    assert {stat.S_IMODE(path.stat().st_mode) for path in bench.path.parent.iterdir()} == {0o600}


@pytest.mark.parametrize("position", [0, 1, 20, -1])
def test_an_altered_voiceprint_is_refused(bench, store, position):
    bench.enrol("1")
    sealed = bytearray(bench.sql("SELECT sealed FROM voice_parts WHERE part = 'voiceprint'")[0][0])
    sealed[position] ^= 1
    bench.sql("UPDATE voice_parts SET sealed = ? WHERE part = 'voiceprint'", bytes(sealed))
    with pytest.raises(StoreError, match="voiceprint was damaged or altered"):
        store.voices.load("1", bench.model)


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM voice_parts WHERE account_id = '{victim}'", "UPDATE voice_parts SET account_id = '{victim}'"],
        [
            "UPDATE accounts SET (wrapped_key, enrolment_id) = "
            "(SELECT wrapped_key, enrolment_id FROM accounts WHERE id = '{thief}')",
            "DELETE FROM voice_parts WHERE account_id = '{victim}'",
            "UPDATE voice_parts SET account_id = '{victim}'",
        ],
        ["DELETE FROM accounts WHERE id = '{victim}'", "UPDATE accounts SET name_digest = '{digest}'"],
        [
            "DELETE FROM voice_parts WHERE part = 'voiceprint'",
            "UPDATE voice_parts SET part = 'voiceprint' WHERE part = 'consent'",
        ],
    ],
    ids=["another's voice", "another's voice and key", "another's whole row", "another purpose"],
)
def test_swapped_ciphertext_is_refused(bench, store, statements):
    bench.enrol("victim", "11")
    bench.enrol("thief", "22")
    names = {name: store.accounts.get(name).id for name in ("victim", "thief")}
    digest = bench.sql("SELECT name_digest FROM accounts WHERE id = ?", names["victim"])[0][0]
    for statement in statements:
        bench.sql(statement.format(digest=digest, **names))
    with pytest.raises(StoreError, match="damaged or altered"):
        store.voices.load("victim", bench.model)


def test_a_voiceprint_from_an_earlier_enrolment_cannot_be_put_back(bench, store):
    bench.enrol("1", "11")
    earlier = bench.sql("SELECT sealed FROM voice_parts WHERE part = 'voiceprint'")[0][0]
    bench.enrol("1", "22")
    bench.sql("UPDATE voice_parts SET sealed = ? WHERE part = 'voiceprint'", earlier)
    with pytest.raises(StoreError, match="damaged or altered"):
        store.voices.load("1", bench.model)


def test_a_wrong_key_opens_nothing_and_harms_nothing(bench):
    bench.enrol("1", "11")
    with pytest.raises(StoreError, match="not the key"):
        bench.open(Key())
    with bench.open() as store:
        assert store.voices.load("1", bench.model)
    bench.sql("DELETE FROM store_keys")
    with pytest.raises(StoreError, match="restore a backup"):
        bench.open()


def test_erasure_destroys_the_key_and_keeps_a_nameless_trail(bench, store):
    voice = bench.enrol(ACCOUNT)
    bench.call("call-1", ACCOUNT)
    store.watchlist.mark("call-1", "fraud")
    store.held.hold(ACCOUNT, bench.voice("7"), "voice-differs")
    account_id, wrapped_key, digest = bench.sql("SELECT id, wrapped_key, name_digest FROM accounts")[0]
    bench.enrol("other", "22")
    assert wrapped_key in bench.bytes_on_disk()
    store.accounts.erase(ACCOUNT)
    assert wrapped_key not in bench.bytes_on_disk()
    assert digest.encode() not in bench.bytes_on_disk()
    assert [bench.sql(f"SELECT * FROM {table}") for table in ("calls", "watchlist", "held_enrolments")] == [[]] * 3
    assert [entry.action for entry in store.audit.entries(account_id)] == [
        "enrolment-saved",
        "verify",
        "marked-fraud",
        "enrolment-held",
        "erased",
    ]
    assert not succeed(store, voice)
    assert bench.built_from("other") == "22"
    with pytest.raises(InputError, match="no account"):
        store.accounts.get(ACCOUNT)


def test_a_call_is_kept_for_30_days_and_then_leaves_the_disk(bench, store):
    bench.enrol(ACCOUNT)
    bench.call("old", ACCOUNT)
    sealed = bench.sql("SELECT sealed_evidence FROM calls")[0][0]
    pieces = [sealed[start : start + 16] for start in range(0, len(sealed) - 16, 1000)]
    bench.live(29)
    bench.now += DAY - 1
    bench.call("new", ACCOUNT)
    assert store.expiry.purge().calls == 0
    new, old = store.calls.of(ACCOUNT)
    assert (new.call_id, old.call_id, old.details) == ("new", "old", {"heard": "918273"})
    np.testing.assert_array_equal(old.evidence.arrays["sums"], np.arange(4000.0))
    bench.now += 1
    assert store.expiry.purge().calls == 1
    on_disk = bench.bytes_on_disk()
    assert not any(piece in on_disk for piece in pieces)


def test_nothing_is_kept_of_a_voice_without_consent(bench, store):
    store.codes.issue(ACCOUNT)
    bench.call("unenrolled", ACCOUNT)
    bench.call("unknown", "9")
    assert bench.sql("SELECT sealed_details, sealed_evidence FROM calls") == [(None, None)] * 2
