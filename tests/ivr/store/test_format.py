import hmac
import struct

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ivr.store import Store, StoreError
from ivr.store.connection import connect, sqlite_url
from ivr.store.keys import Key
from ivr.store.schema import REVISION, metadata
from verifier.audio import to_pcm


def test_the_migrations_build_the_schema(bench):
    config = Config()
    config.set_main_option("script_location", "ivr.store:migrations")
    assert ScriptDirectory.from_config(config).get_heads() == [REVISION]
    engine = connect(bench.url)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


@pytest.mark.parametrize("bench", ["sqlite"], indirect=True)
def test_a_later_format_is_refused(bench):
    bench.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="later release"):
        bench.open()


def test_another_kind_of_file_is_named_and_left_alone(tmp_path):
    path = tmp_path / "notes.db"
    path.write_text("not a database " * 100)
    with pytest.raises(StoreError, match=r"notes\.db: file is not a database"):
        Store(sqlite_url(path), Key())
    assert path.read_text() == "not a database " * 100


@pytest.mark.parametrize("bench", ["sqlite"], indirect=True)
def test_speech_can_be_read_by_following_the_manual(bench):
    """Pins the format in docs/reference.md without using the store's code."""

    def join(*parts):
        return b"".join(struct.pack(">I", len(part.encode())) + part.encode() for part in parts)

    def unseal(key, sealed, *context):
        assert sealed[0] == 1
        return AESGCM(key).decrypt(sealed[1:13], sealed[13:], b"\x01" + join(*context))

    installation_key = bytes(range(32))
    bench.store.close()
    bench.path = bench.path.with_name("known-key.db")
    bench.url = sqlite_url(bench.path)
    bench.store = bench.open(Key(installation_key))
    bench.enrol("007", "047")

    lookup_key = unseal(installation_key, bench.sql("SELECT wrapped_key FROM store_keys")[0][0], "store key", "lookup")
    digest = hmac.new(lookup_key, join("name", "007"), "sha256").hexdigest()
    ((id_, wrapped, enrolment),) = bench.sql(
        "SELECT id, wrapped_key, enrolment_id FROM accounts WHERE name_digest = ?", digest
    )
    key = unseal(installation_key, wrapped, "account key", id_, digest)
    ((sealed,),) = bench.sql("SELECT sealed FROM voice_parts WHERE part = 'enrolment'")
    speech = unseal(key, sealed, "enrolment", id_, enrolment)
    assert speech == struct.pack(">II", 3, 8000) + b"047" + to_pcm(bench.take("047").samples)
