"""Fills a scratch store with accounts that never call, so that its tables and indexes are as long as a bank's."""

import secrets

from sqlalchemy import URL, insert, select

from ivr.store.connection import connect
from ivr.store.schema import accounts, voice_parts

_BATCH = 5000
_BLOB_BYTES = 256  # real speech would take 0.4 MB an account


def add_idle_accounts(url: URL, count: int) -> None:
    """Copies of an enrolled account's rows, under random ids and names, and with its voice cut short."""
    engine = connect(url)
    with engine.begin() as connection:
        account = connection.execute(select(accounts)).mappings().all()[0]
        parts = connection.execute(select(voice_parts).where(voice_parts.c.account_id == account["id"])).mappings()
        short_parts = [{**part, "sealed": part["sealed"][:_BLOB_BYTES]} for part in parts]
        for done in range(0, count, _BATCH):
            ids = [secrets.token_hex(16) for _ in range(min(_BATCH, count - done))]
            copies = [{**account, "id": each, "name_digest": secrets.token_hex(32)} for each in ids]
            connection.execute(insert(accounts), copies)
            connection.execute(
                insert(voice_parts), [{**part, "account_id": each} for each in ids for part in short_parts]
            )
    engine.dispose()
